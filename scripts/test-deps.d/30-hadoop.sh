#!/bin/bash
# Java, and Hadoop's jars from Maven, for internal/testrig/yarn.
# Usage: 30-hadoop.sh [VERSION | spark]...   With no argument, the version that `make test` runs.
. "$(dirname "$0")/../deps.bash"

install_packages openjdk-17-jdk-headless
command -v mvn >/dev/null || install_packages maven

for name in shell "${@:-3.4.2}"; do
	"$(dirname "$0")/../hadoop-jars" "$name" >/dev/null
done
