#!/bin/bash
# For test/kubernetes and test/slurm. Debian 12 has no Kubernetes server, so that comes from conda-forge.
. "$(dirname "$0")/../deps.bash"

install_packages iproute2 openssl libmunge2 libhwloc15 libnuma1 libdbus-1-3 liblz4-1 libpam0g libreadline8
unpack_packages slurmd slurmctld slurm-client slurm-wlm-basic-plugins

[ -e "$cache/kubernetes/.complete" ] && exit
if ! command -v micromamba >/dev/null; then
	echo "the Kubernetes tests need micromamba; install it as https://mamba.readthedocs.io describes" >&2
	exit 1
fi
echo "fetching Kubernetes"
rm -rf "$cache/kubernetes"
MAMBA_ROOT_PREFIX=$cache/mamba micromamba create -q -y -p "$cache/kubernetes" --override-channels -c conda-forge \
	kubernetes-{server,node,client}=1.34 etcd >/dev/null
touch "$cache/kubernetes/.complete"
