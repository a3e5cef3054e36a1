#!/bin/bash
# Builds static archives and their checksums.
set -euo pipefail

if [[ $# -lt 1 || ! $1 =~ ^v[0-9][0-9A-Za-z.+-]*$ ]]; then
	cat >&2 <<-END
		usage: release.sh VERSION [OS/ARCH]...     such as: release.sh v1.0.0 linux/arm64
		The archives go to \$OUT, or else to dist/VERSION. The default is every target.
	END
	exit 2
fi
version=$1
shift
(($#)) || set -- linux/amd64 linux/arm64 linux/armv7 darwin/arm64 windows/amd64

root=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "${OUT:=$root/dist/$version}"
out=$(cd "$OUT" && pwd)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
cd "$root"

archives=()
for target; do
	os=${target%/*} arch=${target#*/}
	name=djinn-$version-$os-$arch
	mkdir "$stage/$name"
	CGO_ENABLED=0 GOOS=$os GOARCH=${arch%v7} GOARM=7 \
		go build -trimpath -ldflags "-s -w -X main.release=$version" -o "$stage/$name/" ./cmd/djinn
	cp -R LICENSE README.md docs "$stage/$name"
	[[ $os != linux ]] || cp packaging/djinn.service "$stage/$name"
	if [[ $os == windows ]]; then
		archives+=("$name.zip")
		(cd "$stage" && zip -qr - "$name") >"$out/$name.zip"
	else
		archives+=("$name.tar.gz")
		tar -C "$stage" --owner=0 --group=0 -czf "$out/$name.tar.gz" "$name"
	fi
done
cd "$out"
sha256sum "${archives[@]}" | tee SHA256SUMS
