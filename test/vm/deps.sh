#!/bin/bash
# Installs qemu, and makes the VM's disk from the Debian root.
. "$(dirname "$0")/../../scripts/deps.bash"
here=$(dirname "$0")
root=$cache/debian-root${DEBIAN_SUITE:+-$DEBIAN_SUITE}
disk=$root.img

install_packages qemu-system-x86 e2fsprogs
"$here/../install/debian-root.sh"
[ -e "$disk" ] && cmp -s "$here/guest-tests.service" "$disk.service" && exit

echo "making $disk"
work=$(mktemp -d -p "$cache")
trap 'rm -rf "$work"' EXIT
cp -al "$root" "$work/root"
cp "$here/guest-tests.service" "$work/root/etc/systemd/system/"
mkfs.ext4 -q -d "$work/root" "$work/disk" 3G >/dev/null
mv "$work/disk" "$disk"
cp "$here/guest-tests.service" "$disk.service"
