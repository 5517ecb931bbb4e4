#!/bin/bash
# Makes, once, the Debian root that the install and VM tests start from. DEBIAN_SUITE names another than Debian 12's.
# They work on an overlay or a copy, so it stays fresh.
. "$(dirname "$0")/../../scripts/deps.bash"

root=$cache/debian-root${DEBIAN_SUITE:+-$DEBIAN_SUITE}
packages=apparmor,busybox-static,containerd,containernetworking-plugins,crun,dbus,docker.io,initramfs-tools,linux-image-cloud-amd64,podman,sudo,systemd-sysv,udev,uidmap
[ -z "${DEBIAN_SUITE:-}" ] || packages=${packages/initramfs-tools/dracut},docker-cli

[ -d "$root" ] && exit
install_packages debootstrap
rm -rf --one-file-system "$root.partial"
# The namespace takes debootstrap's mounts with it, however it ends.
unshare --mount --propagation private \
	debootstrap --variant=minbase --include="$packages" "${DEBIAN_SUITE:-bookworm}" "$root.partial" http://deb.debian.org/debian sid
rm -f "$root.partial"/var/cache/apt/archives/*.deb
mv "$root.partial" "$root"
