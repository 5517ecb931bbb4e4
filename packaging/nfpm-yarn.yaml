# A package of its own, so that a Docker host carries no setuid program.
name: accelgate-yarn
arch: ${ARCH}
version: ${VERSION}
version_schema: none
release: 1
section: admin
priority: optional
maintainer: ${MAINTAINER}
license: Apache-2.0
description: |-
  GPU and FPGA isolation for Hadoop YARN
  A replacement for the NodeManager's setuid container-executor, a class that
  tells it each job's devices, and shims for the programs by which the
  NodeManager and Spark discover devices.
  After installing, run "accelgate setup yarn".
umask: 0o022

contents:
  - { dst: /usr/lib/accelgate, type: dir }
  - { dst: /usr/lib/accelgate/bin, type: dir }
  # Only root can run it until `accelgate setup yarn` gives it the NodeManager's group.
  - { src: usr/lib/accelgate/bin/container-executor, dst: /usr/lib/accelgate/bin/container-executor, file_info: { mode: 0o6050 } }
  - { src: usr/lib/accelgate/yarn, dst: /usr/lib/accelgate/yarn, type: tree }
  - { src: usr/lib/accelgate/accelgate-yarn.jar, dst: /usr/lib/accelgate/accelgate-yarn.jar }
  - { src: debian/copyright, dst: /usr/share/doc/accelgate-yarn/copyright, packager: deb }
  - { src: accelgate-yarn.changelog.gz, dst: /usr/share/doc/accelgate-yarn/changelog.Debian.gz, packager: deb }
  - { src: debian/accelgate-yarn.lintian-overrides, dst: /usr/share/lintian/overrides/accelgate-yarn, packager: deb }

overrides:
  deb:
    depends: ["accelgate (= ${VERSION}-1)"]
    scripts:
      preinstall: scripts/yarn-preinstall
      postinstall: scripts/yarn-postinstall
      preremove: scripts/yarn-preremove
      postremove: scripts/yarn-deb-postremove
  rpm:
    depends: ["accelgate = ${VERSION}-1"]
    scripts:
      preinstall: scripts/yarn-preinstall
      postinstall: scripts/yarn-postinstall
      preremove: scripts/yarn-preremove
deb:
  compression: xz
rpm:
  buildhost: reproducible
