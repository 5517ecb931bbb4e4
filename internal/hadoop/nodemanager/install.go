// Package nodemanager knows what a NodeManager needs of its host: accelgate's installed files, a
// cgroup, and programs that list the devices. Setup provides these and doctor checks them.
package nodemanager

import (
	"os"
	"path/filepath"
	"strings"
)

const (
	// DefaultConfDir is where Hadoop's packages put its configuration.
	DefaultConfDir = "/etc/hadoop/conf"
	// ExecutorCfg is the executor's file in that directory.
	ExecutorCfg = "container-executor.cfg"
	// ShellProfile is the file in that directory that puts accelgate's jar on the class path.
	// Hadoop's start scripts source every file in shellprofile.d.
	ShellProfile = "shellprofile.d/accelgate.sh"

	executorBelowPrefix = "/lib/accelgate/bin/container-executor"
)

// A Prefix is where accelgate is installed: /usr by a package, /usr/local by `make install`.
type Prefix string

// Executor is the setuid program.
func (p Prefix) Executor() string { return filepath.Join(string(p), executorBelowPrefix) }

// Shims is the directory of the scripts that list the devices for YARN.
func (p Prefix) Shims() string { return filepath.Join(string(p), "lib/accelgate/yarn") }

// Jar holds the executor class. It is absent if accelgate was built without a JDK.
func (p Prefix) Jar() string { return filepath.Join(string(p), "lib/accelgate/accelgate-yarn.jar") }

// ExecutorConfDir is where the executor looks for Hadoop's files before DefaultConfDir.
func (p Prefix) ExecutorConfDir() string { return filepath.Join(string(p), "lib/accelgate/etc/hadoop") }

// PrefixOf returns the prefix of an executor's path, if accelgate installs one at such a path.
func PrefixOf(executor string) (Prefix, bool) {
	prefix, ours := strings.CutSuffix(executor, executorBelowPrefix)
	return Prefix(prefix + "/"), ours
}

// Installed returns the first prefix that has an executor: the running program's, /usr, or /usr/local.
// If none has, it returns the package's.
func Installed() Prefix {
	candidates := []Prefix{"/usr", "/usr/local"}
	if program, err := os.Executable(); err == nil {
		candidates = append([]Prefix{Prefix(filepath.Dir(filepath.Dir(program)))}, candidates...)
	}
	for _, prefix := range candidates {
		if exists(prefix.Executor()) {
			return prefix
		}
	}
	return "/usr"
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
