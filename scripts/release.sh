#!/bin/bash
# Builds static archives, Debian packages, Python wheels and their checksums.
set -euo pipefail
umask 022

nfpm=github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.47.0

if [[ $# -lt 1 || ! $1 =~ ^v[0-9][0-9A-Za-z.+-]*$ ]]; then
	cat >&2 <<-END
		usage: release.sh VERSION [OS/ARCH]...     such as: release.sh v1.0.0 linux/arm64
		The files go to \$OUT, or else to dist/VERSION. The default is every target.
		The wheels are built with the pip of \$PYTHON (default python3). If that is empty, none are.
	END
	exit 2
fi
version=$1
shift
(($#)) || set -- linux/amd64 linux/arm64 linux/armv6 linux/armv7 darwin/arm64 windows/amd64

python=${PYTHON-python3}
if [[ $python ]] && ! "$python" -m pip --version >/dev/null; then
	echo "the wheels need $python with pip; name another Python in PYTHON, or set it empty to build none" >&2
	exit 1
fi

root=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "${OUT:=$root/dist/$version}"
out=$(cd "$OUT" && pwd)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
cd "$root"
export CGO_ENABLED=0

# debian_arch TARGET prints nothing for a target that gets no package. Raspberry Pi OS
# says armhf on a Pi Zero too, so that package holds the ARMv6 build.
debian_arch() {
	case $1 in
	linux/amd64 | linux/arm64) echo "${1#*/}" ;;
	linux/armv6) echo armhf ;;
	esac
}

# wheel_platform TARGET prints nothing for a target that gets no wheel. The binary is static, so one
# wheel suits both glibc and musl. There is no manylinux for ARMv6, and Go needs macOS 12.
wheel_platform() {
	local arch
	case $1 in
	linux/amd64) arch=x86_64 ;;
	linux/arm64) arch=aarch64 ;;
	linux/armv7) arch=armv7l ;;
	linux/armv6) echo linux_armv6l.musllinux_1_1_armv6l ;;
	darwin/amd64) echo macosx_12_0_x86_64 ;;
	darwin/arm64) echo macosx_12_0_arm64 ;;
	windows/amd64 | windows/arm64) echo "win_${1#*/}" ;;
	esac
	[[ -z ${arch-} ]] || echo "manylinux2014_$arch.manylinux_2_17_$arch.musllinux_1_1_$arch"
}

# wheel BINARY PLATFORM
wheel() {
	DJINN_WHEEL_RELEASE=$version DJINN_WHEEL_BINARY=$1 DJINN_WHEEL_PLATFORM=$2 \
		"$python" -m pip wheel --quiet --no-deps --wheel-dir "$stage/wheel" . >&2
	files+=("$(basename "$stage"/wheel/*.whl)")
	mv "$stage"/wheel/*.whl "$out"
}

# package BINARY ARCH FILE
package() {
	local deb=$stage/deb
	if [[ ! -d $deb ]]; then
		cp -R packaging/deb "$deb"
		go run -trimpath ./packaging/manual "$version" "$deb/share"
		gzip -9n "$deb"/share/man/man1/*
		mkdir -p "$deb/share/doc/djinn"
		cp -R README.md docs "$deb/share/doc/djinn"
		cp LICENSE "$deb/share/doc/djinn/copyright"
		chmod -R u=rwX,go=rX "$deb/share"
		sed 's#/usr/local/bin/#/usr/bin/#' packaging/djinn.service >"$deb/djinn.service"
	fi
	cp "$1" "$deb/djinn"
	VERSION=${version#v} ARCH=$2 go run -C "$deb" "$nfpm" package --packager deb --target "$3" >&2
}

files=()
for target; do
	os=${target%/*} arch=${target#*/}
	name=djinn-$version-$os-$arch
	mkdir "$stage/$name"
	arm=7
	[[ $arch != armv6 ]] || arm=6
	GOOS=$os GOARCH=${arch%v[67]} GOARM=$arm \
		go build -trimpath -ldflags "-s -w -X main.release=$version" -o "$stage/$name/" ./cmd/djinn
	cp -R LICENSE README.md docs "$stage/$name"
	[[ $os != linux ]] || cp packaging/djinn.service "$stage/$name"
	if [[ $os == windows ]]; then
		files+=("$name.zip")
		(cd "$stage" && zip -qr - "$name") >"$out/$name.zip"
	else
		files+=("$name.tar.gz")
		tar -C "$stage" --owner=0 --group=0 -czf "$out/$name.tar.gz" "$name"
	fi
	deb_arch=$(debian_arch "$target")
	if [[ $deb_arch ]]; then
		files+=("djinn_${version#v}_$deb_arch.deb")
		package "$stage/$name/djinn" "$deb_arch" "$out/${files[-1]}"
	fi
	platform=$(wheel_platform "$target")
	if [[ $python && $platform ]]; then
		wheel "$stage/$name/djinn$(GOOS=$os go env GOEXE)" "$platform"
	fi
done
cd "$out"
sha256sum "${files[@]}" | tee SHA256SUMS
