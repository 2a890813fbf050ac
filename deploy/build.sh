#!/usr/bin/env bash
# Builds a release in dist/, in place of the last one. Other files there stay.
#
#   build.sh [OS/ARCH]...    the platforms of topo; by default, all four
#
# The version is the one that Go stamps into the programs, from the commit and its tag. With the same commit and tools,
# the files come out the same.
set -euo pipefail
umask 022
cd "$(dirname "${BASH_SOURCE[0]}")/.."

die() { printf 'make dist: %s\n' "$*" >&2; exit 1; }

supported=(linux/amd64 linux/arm64 darwin/amd64 darwin/arm64)
(($# > 0)) || set -- "${supported[@]}"
for platform; do
	[[ $platform != *' '* && " ${supported[*]} " == *" $platform "* ]] ||
		die "$platform is not a supported platform: choose among ${supported[*]}"
	[[ $platform != linux/* ]] || command -v dpkg-deb >/dev/null || die "the .deb files need dpkg-deb: install dpkg"
done
[[ -d .git ]] || die "Go takes the version from git: run this in a clone, not in a worktree or a copy"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/out"
SOURCE_DATE_EPOCH=$(git log -1 --format=%ct) # for dpkg-deb
export SOURCE_DATE_EPOCH

# notices PACKAGE prints the licences of all that is linked into a program.
notices() {
	printf '==== Go\n\n%s\n' "$(cat "$(go env GOROOT)/LICENSE")"
	go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' "$1" | LC_ALL=C sort -u |
		while read -r module dir; do
			find "$dir" -type f \( -iname 'LICEN[CS]E*' -o -name 'NOTICE*' -o -name 'COPYING*' \) ! -name '*.go' | LC_ALL=C sort |
				while read -r file; do printf '\n==== %s\n\n%s\n' "$module${file#"$dir"}" "$(cat "$file")"; done
		done
}

# archive PACKAGE PATH... builds a program for GOOS and GOARCH, and packs it with the manual and those committed paths.
archive() {
	local package=$1 program=${1##*/} name
	shift
	echo "building $program for $GOOS/$GOARCH"
	go build -trimpath -buildvcs=true -ldflags='-s -w' -o "$work/$program" "$package"
	version=$(go version -m "$work/$program" | awk '$1 == "mod" { print $3 }')
	name=${program}_${version#v}_${GOOS}_$GOARCH
	notices "$package" >"$work/NOTICES"
	git -c tar.umask=022 archive --prefix="$name/" --add-file="$work/$program" --add-file="$work/NOTICES" \
		-o "$work/out/$name.tar.gz" HEAD LICENSE README.md docs "$@"
}

# deb packs the topo that was built last.
deb() {
	local root=$work/deb-$GOARCH unit number=${version#v}
	mkdir -p "$root"/{DEBIAN,etc/topo,usr/{bin,lib/{systemd/system,sysusers.d},share/doc/topo}}
	install "$work/topo" "$root/usr/bin"
	for unit in deploy/*.service; do
		sed 's|/usr/local/bin/|/usr/bin/|' "$unit" >"$root/usr/lib/systemd/system/${unit##*/}"
	done
	grep -v '^#' deploy/sysusers.conf >"$root/usr/lib/sysusers.d/topo.conf"
	install -m 644 deploy/debian/topo.env "$root/etc/topo"
	cat LICENSE "$work/NOTICES" >"$root/usr/share/doc/topo/copyright"
	git -c tar.umask=022 archive HEAD README.md docs deploy | tar -x -C "$root/usr/share/doc/topo"

	install deploy/debian/{postinst,prerm,postrm} "$root/DEBIAN"
	echo /etc/topo/topo.env >"$root/DEBIAN/conffiles"
	# To dpkg, as to Go, a pre-release must sort before its release.
	printf 'Version: %s\nArchitecture: %s\n' "$(tr - '~' <<<"$number")" "$GOARCH" |
		cat deploy/debian/control - >"$root/DEBIAN/control"
	dpkg-deb --root-owner-group -Zgzip --build "$root" "$work/out/topo_${number}_$GOARCH.deb" >/dev/null
}

for platform; do
	export GOOS=${platform%/*} GOARCH=${platform#*/} CGO_ENABLED=0
	archive ./cmd/topo deploy
	[[ $GOOS != linux ]] || deb
done
# Kafka's client needs cgo, and so this machine's C compiler.
GOOS=$(go env GOHOSTOS) GOARCH=$(go env GOHOSTARCH) CGO_ENABLED=1
archive ./examples/logtopology examples/logtopology/configs

sums=$(cd "$work/out" && sha256sum -- *)
mkdir -p dist
rm -f dist/{topo,logtopology}_*.{tar.gz,deb}
mv "$work"/out/* dist
tee dist/SHA256SUMS <<<"$sums"
