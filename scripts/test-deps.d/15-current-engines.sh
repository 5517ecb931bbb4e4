#!/bin/bash
# Current engines from Debian's newer suites, for testrig.UseEngines. Nothing is installed.
# Each set is fetched once: remove its directory to get the suite's latest versions.
. "$(dirname "$0")/../deps.bash"

# fetch_suite SUITE DIR ALONE WHOLE unpacks in DIR the packages of ALONE, and those of WHOLE with all that they need.
fetch_suite() {
	local suite=$1 dir=$2 work mirror deb
	work=$(mktemp -d -p "$cache")
	mkdir -p "$work"/{lists/partial,cache/archives/partial,empty} "$dir"
	touch "$work/status"
	# shellcheck disable=SC2016 # apt expands this
	mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' | sed -n 1p)
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$work/sources.list"
	local apt=(apt_get -o "Dir::Etc::sourcelist=$work/sources.list" -o "Dir::Etc::sourceparts=$work/empty"
		-o "Dir::State::lists=$work/lists" -o "Dir::State::status=$work/status" -o "Dir::Cache=$work/cache"
		-o APT::Sandbox::User=root -o Acquire::Languages=none)
	"${apt[@]}" update --error-on=any
	# shellcheck disable=SC2086 # both are lists
	{
		[ -z "$4" ] || "${apt[@]}" install -y --download-only --no-install-recommends $4 >/dev/null
		(cd "$work/cache/archives" && "${apt[@]}" download $3)
	}
	for deb in "$work"/cache/archives/*.deb; do
		dpkg --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C "$dir"
	done
	rm -r "$work"
}

# engine_set NAME SUITE ALONE WHOLE makes $cache/engines/NAME. The runtimes and podman need
# the suite's C library, so they are pointed at the unpacked one. programs/ links those that run on this host.
engine_set() {
	local dir=$cache/engines/$1 name loader
	[ "$(cat "$dir/.unpacked" 2>/dev/null)" = "$*" ] && return
	echo "unpacking $3 $4 from $2"
	rm -rf --one-file-system "$dir"
	fetch_suite "$2" "$dir" "$3" "$4"
	for name in "$dir"/usr/{bin/{podman,conmon,crun},sbin/runc}; do
		[ -f "$name" ] || continue
		loader=$(echo "$dir"/usr/lib/*-linux-gnu/ld-linux*.so.?)
		patchelf --set-interpreter "$loader" --force-rpath --set-rpath "${loader%/*}" "$name"
	done
	mkdir "$dir/programs"
	for name in "$dir"/usr/{bin,sbin,libexec/docker/cli-plugins}/{docker*,containerd*,ctr,podman,conmon,crun,runc}; do
		[ ! -f "$name" ] || ln -sf "$name" "$dir/programs/"
	done
	echo "$*" >"$dir/.unpacked"
}

install_packages debian-archive-keyring patchelf
# With systemd and a shell, this set is also a root filesystem that boots in a container.
engine_set current forky "docker.io docker-cli docker-compose containerd" "podman conmon crun runc systemd dbus base-files dash"
engine_set docker26 trixie "docker.io docker-cli" ""
