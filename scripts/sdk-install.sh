#!/usr/bin/env bash
# Installs both SDKs by path, as a user would, under .cache/sdk. It fails if that changes the checkout.
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"
cd "$top"

listing() { find sdk -type d -printf '%p\n' -o -printf '%p %T@\n' | sort; }

before=$(listing)
rm -f "$cache"/sdk/*/installed # the source may have changed
python_env "$cache/sdk/python" ./sdk/python
npm_env "$cache/sdk/npm" ./sdk/typescript
diff <(echo "$before") <(listing) || die "installing the SDKs has changed the checkout"
