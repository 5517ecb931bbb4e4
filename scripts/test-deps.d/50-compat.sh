#!/bin/bash
# test/compat builds each earlier release from git history.
. "$(dirname "$0")/../deps.bash"

install_packages git
