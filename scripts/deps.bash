# Sourced by the scripts that fetch what tests and linters need. Each function is quick when its work is done.
set -euo pipefail

GO=${GO:-$("$(dirname "${BASH_SOURCE[0]}")/find-go")}
if [ "$(id -u)" = 0 ]; then
	cache=/var/cache/accelgate-test
else
	cache=${XDG_CACHE_HOME:-$HOME/.cache}/accelgate-test
fi
umask 022
mkdir -p "$cache/bin"

apt_get() {
	DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 "$@"
}

# install_packages NAME... installs those that are missing. Not for packages that start a service.
install_packages() {
	local name missing=()
	for name; do
		dpkg-query -W -f '${db:Status-Status}\n' "$name" 2>/dev/null | grep -qx installed || missing+=("$name")
	done
	[ ${#missing[@]} = 0 ] && return
	echo "installing ${missing[*]}"
	apt_get update
	apt_get install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# unpack_packages NAME... unpacks under $cache/debian, so that nothing is installed or started.
unpack_packages() {
	local name work missing=()
	for name; do
		[ -e "$cache/debian/.unpacked/$name" ] || missing+=("$name")
	done
	[ ${#missing[@]} = 0 ] && return
	echo "unpacking ${missing[*]}"
	apt_get update
	mkdir -p "$cache/debian/.unpacked"
	work=$(mktemp -d)
	chown _apt "$work"
	(cd "$work" && apt_get download "${missing[@]}")
	for name in "${missing[@]}"; do
		dpkg -x "$work/${name}_"*.deb "$cache/debian"
		touch "$cache/debian/.unpacked/$name"
	done
	rm -r "$work"
}

# go_program NAME PACKAGE@VERSION [BUILD FLAG...] builds a pinned program as $cache/bin/NAME.
go_program() {
	local name=$1 package=$2 directory
	shift 2
	directory=$cache/$name-${package##*@}
	if ! compgen -G "$directory/*" >/dev/null; then
		echo "building $package"
		GOBIN=$directory "$GO" install "$@" "$package"
	fi
	[ "$cache/bin/$name" -ef "$directory"/* ] || ln -sfn "$directory"/* "$cache/bin/$name"
}
