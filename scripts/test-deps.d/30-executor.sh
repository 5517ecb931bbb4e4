#!/bin/bash
# For the executor's tests: tc, numactl, and an NSS module in place of LDAP or SSSD.
. "$(dirname "$0")/../deps.bash"

install_packages iproute2 libnss-extrausers numactl
