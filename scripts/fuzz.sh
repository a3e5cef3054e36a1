#!/bin/bash
# Runs every fuzz target for a time each: scripts/fuzz.sh [TIME [PACKAGE...]]
# An input that fails is saved under its package's testdata/fuzz.
set -euo pipefail
cd "$(dirname "$0")/.."

each=${1:-10m}
packages=("${@:2}")
failed=()
while read -r dir; do
	for target in $(grep -shoP '^func \KFuzz\w*' "$dir"/*_test.go); do
		echo "== $target in $dir"
		# By default, shrinking each new input for a minute takes most of the run.
		go test -run '^$' -fuzz "^$target\$" -fuzztime "$each" -fuzzminimizetime 200x "$dir" </dev/null || failed+=("$target")
	done
done <<<"$(go list -f '{{.Dir}}' "${packages[@]:-./...}")"

if ((${#failed[@]})); then
	echo "failed: ${failed[*]}" >&2
	exit 1
fi
