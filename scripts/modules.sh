#!/usr/bin/env bash
# Compares the modules that each program links with its modules.txt. With -w, it rewrites those files.
set -euo pipefail
cd "$(dirname "$0")/.."

linked() {
	for arch in amd64 arm64; do
		CGO_ENABLED=0 GOARCH=$arch go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}' "./$1" || return
	done | LC_ALL=C sort -u
}

status=0
for program in cmd/*/; do
	modules=$(linked "$program")
	if [ "${1:-}" = -w ]; then
		echo "$modules" >"${program}modules.txt"
	elif ! diff -u "${program}modules.txt" - <<<"$modules"; then
		echo "${program%/} links other modules than its list has. Each costs memory; if they are meant, run scripts/modules.sh -w" >&2
		status=1
	fi
done
exit $status
