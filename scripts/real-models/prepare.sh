#!/usr/bin/env bash
# Puts into .cache/real-models what `make test-models` compares hutch with: prepare.sh [NAME...]
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../lib.sh"

"$top/scripts/packages.sh" need /usr/share/doc/libgl1:libgl1 # for OpenCV
python_env "$cache/real-models/venv" torch==2.16.0 torchvision==0.29.2 transformers==5.27.1 timm==1.0.32 ultralytics==8.4.190 \
	onnx==1.24.0 onnxscript==0.7.2 onnxruntime==1.32.0 pillow==13.0.0 opencv-python==5.1.0.95 scikit-image==0.26.0
"$cache/real-models/venv/bin/python" "$top/scripts/real-models/prepare.py" "$cache/real-models" "$@"
