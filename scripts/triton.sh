#!/usr/bin/env bash
# Installs NVIDIA's tritonclient in .cache/tritonclient, for the test of the Open Inference Protocol.
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

python_env "$cache/tritonclient" 'tritonclient[http]==2.73.0' --no-compile
