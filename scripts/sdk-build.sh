#!/usr/bin/env bash
# Compiles the TypeScript SDK into its dist folder, which is committed so that an install by path needs no compiler.
# With --check, it only fails if that folder is out of date.
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

tools=$cache/typescript
sdk=$top/sdk/typescript
npm_env "$tools" typescript@5.9.3 @types/node@18.19.130

built=$(mktemp -d)
trap 'rm -rf "$built"' EXIT
"$tools/node_modules/.bin/tsc" --project "$sdk" --typeRoots "$tools/node_modules/@types" --outDir "$built/dist"
if [ "${1:-}" = --check ]; then
	diff -ru "$sdk/dist" "$built/dist" || die "sdk/typescript/dist is out of date (run scripts/sdk-build.sh)"
	# An install by path brings no types of Node's, so the declarations must do without.
	"$tools/node_modules/.bin/tsc" --noEmit --strict --lib es2022 --module nodenext --typeRoots "$built/none" "$sdk/dist/index.d.ts"
else
	rm -rf "$sdk/dist"
	mv "$built/dist" "$sdk"
fi
