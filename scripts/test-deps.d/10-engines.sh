#!/bin/bash
# The runtimes and engines that internal/testrig starts, and the compilers of the fake libraries.
. "$(dirname "$0")/../deps.bash"

install_packages gcc libc6-dev musl-tools pkg-config libseccomp-dev uidmap \
	libdevmapper1.02.1 libglib2.0-0 libgpgme11 libsubid4 libyajl2
unpack_packages busybox-static runc crun containerd docker.io podman conmon golang-github-containers-common
CGO_ENABLED=1 go_program runc-current github.com/opencontainers/runc@v1.6.1 -tags seccomp
