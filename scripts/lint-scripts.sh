#!/usr/bin/env bash
# Lints the JavaScript, the TypeScript and the Python, and checks the types of what is not a test. The SDKs' are checked strictly.
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"
cd "$top"

npm_env "$cache/lint/npm" @biomejs/biome@2.6.12
python_env "$cache/lint/python" ruff==0.17.8 mypy==2.5.0

files() { git ls-files -z -co --exclude-standard "$@"; }

# Control characters are meant: those patterns match terminals' colours and pictures' first bytes.
files '*.js' '*.cjs' '*.mjs' '*.ts' ':!sdk/typescript/dist' |
	xargs -0 "$cache/lint/npm/node_modules/.bin/biome" lint --error-on-warnings --skip suspicious/noControlCharactersInRegex
files '*.py' | xargs -0 "$cache/lint/python/bin/ruff" check --quiet --no-cache --line-length 160
files '*.py' ':!*/testdata/*' ':!sdk' |
	xargs -0 "$cache/lint/python/bin/mypy" --cache-dir "$cache/lint/mypy" --check-untyped-defs --ignore-missing-imports
"$cache/lint/python/bin/mypy" --cache-dir "$cache/lint/mypy" --strict --python-version 3.11 sdk/python/src/hutch
scripts/sdk-build.sh --check
