#!/bin/bash
# Java, and Hadoop's jars from Maven, for internal/testrig/yarn.
# Usage: 30-hadoop.sh [VERSION | spark]...   With no argument, the version that `make test` runs.
. "$(dirname "$0")/../deps.bash"

jars=$cache/hadoop
shell_version=3.4.2
spark_version=3.5.9

dependency() {
	printf '<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>' "$@"
}

# hadoop VERSION NAME... prints the dependencies on those parts of Hadoop.
hadoop() {
	local name
	for name in "${@:2}"; do
		dependency org.apache.hadoop "hadoop-$name" "$1"
	done
}

# fetch NAME DEPENDENCIES fills $jars/NAME with those jars and all that they need.
fetch() {
	local work=$jars/$1.partial
	[ -d "$jars/$1" ] && return
	echo "fetching Hadoop's jars: $1"
	rm -rf "$work"
	mkdir -p "$work"
	cat >"$work/pom.xml" <<-POM
		<project><modelVersion>4.0.0</modelVersion>
		<groupId>accelgate</groupId><artifactId>jars</artifactId><version>0</version>
		<dependencies>$2</dependencies></project>
	POM
	mvn --batch-mode --quiet --file "$work/pom.xml" \
		dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$work/jars"
	chmod -R a+rX "$work/jars"
	mv "$work/jars" "$jars/$1"
	rm -r "$work"
}

install_packages openjdk-17-jdk-headless
command -v mvn >/dev/null || install_packages maven

fetch shell "$(hadoop "$shell_version" common yarn-applications-distributedshell)"
for wanted in "${@:-3.4.2}"; do
	if [ "$wanted" = spark ]; then
		fetch spark "$(dependency org.apache.spark spark-yarn_2.12 "$spark_version")"
	else
		fetch "$wanted" "$(hadoop "$wanted" common yarn-server-{nodemanager,resourcemanager,timelineservice})"
	fi
done
