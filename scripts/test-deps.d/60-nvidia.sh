#!/bin/bash
# For test/driver: Debian's build of NVIDIA's user-space driver, and NVIDIA's own nvidia-ctk to compare with.
# The driver is not free software. It is unpacked for tests, and must never be committed or shipped.
. "$(dirname "$0")/../deps.bash"

packages=(
	libcuda1 libcudadebugger1 libegl-nvidia0 libgles-nvidia1 libgles-nvidia2 libglx-nvidia0 libnvcuvid1 libnvidia-allocator1
	libnvidia-cfg1 libnvidia-egl-gbm1 libnvidia-egl-wayland1 libnvidia-eglcore libnvidia-encode1 libnvidia-fbc1 libnvidia-glcore
	libnvidia-glvkspirv libnvidia-ml1 libnvidia-ngx1 libnvidia-nvvm4 libnvidia-opticalflow1 libnvidia-pkcs11-openssl3
	libnvidia-ptxjitcompiler1 libnvidia-rtcore libnvoptix1 nvidia-alternative nvidia-cuda-mps nvidia-egl-common
	nvidia-modprobe nvidia-opencl-common nvidia-opencl-icd nvidia-persistenced nvidia-smi nvidia-vdpau-driver nvidia-vulkan-common
	nvidia-vulkan-icd xserver-xorg-video-nvidia firmware-nvidia-gsp
)

# What the driver's graphics libraries link against.
install_packages libx11-6 libxext6 libxcb1 libdrm2 libgbm1 libwayland-client0 libwayland-server0 libssl3
CGO_ENABLED=1 CGO_CFLAGS="-O2 -w" go_program nvidia-ctk github.com/NVIDIA/nvidia-container-toolkit/cmd/nvidia-ctk@v1.20.2

driver=$cache/nvidia-driver
[ "$(cat "$driver/.packages" 2>/dev/null)" = "${packages[*]}" ] && exit
echo "unpacking NVIDIA's driver"
# A private apt root, so that this machine's own sources stay free of non-free.
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
mkdir -p "$work"/{lists/partial,cache/archives/partial,empty,root}
: >"$work/status"
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' | sort -u | sed -n 1p)
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror bookworm main contrib non-free non-free-firmware" \
	>"$work/sources.list"
private=(-o "Dir::Etc::sourcelist=$work/sources.list" -o "Dir::Etc::sourceparts=$work/empty" -o "Dir::State::lists=$work/lists"
	-o "Dir::State::status=$work/status" -o "Dir::Cache=$work/cache" -o "APT::Sandbox::User=$(id -un)")
apt_get "${private[@]}" update
(cd "$work" && apt_get "${private[@]}" download "${packages[@]}")
for package in "$work"/*.deb; do
	dpkg -x "$package" "$work/root"
done
# It lists the links that update-alternatives makes on an installed host.
dpkg --ctrl-tarfile "$work"/nvidia-alternative_*.deb | tar -xO ./postinst >"$work/root/.alternatives"
echo "${packages[*]}" >"$work/root/.packages"
rm -rf "$driver"
mv "$work/root" "$driver"
