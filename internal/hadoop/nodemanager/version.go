package nodemanager

import (
	"fmt"
	"os"
	"path/filepath"
)

// A Version is a release line of Hadoop, such as 3.4. The zero Version is unknown.
type Version struct{ Major, Minor int }

func (v Version) String() string { return fmt.Sprintf("%d.%d", v.Major, v.Minor) }

// Before reports whether v is known, and older than major.minor.
func (v Version) Before(major, minor int) bool {
	return v != Version{} && (v.Major < major || v.Major == major && v.Minor < minor)
}

// FitsExecutorClass reports whether accelgate's executor class may run on v.
func (v Version) FitsExecutorClass() bool { return !v.Before(3, 3) }

// Homes lists the directories in which the Hadoop that reads confDir may be installed, the likeliest first.
func Homes(confDir string) []string {
	var homes []string
	for _, home := range []string{os.Getenv("HADOOP_YARN_HOME"), os.Getenv("HADOOP_HOME")} {
		if home != "" {
			homes = append(homes, home)
		}
	}
	return append(homes, filepath.Join(confDir, "../.."), "/usr/lib/hadoop-yarn")
}

// FindVersion reads the version from the name of the NodeManager's jar.
func FindVersion(confDir string) Version {
	for _, home := range Homes(confDir) {
		for _, dir := range []string{home + "/share/hadoop/yarn", home} { // the archive's layout, then the packages'
			entries, _ := os.ReadDir(dir) // most of these directories do not exist
			for _, entry := range entries {
				var v Version
				if _, err := fmt.Sscanf(entry.Name(), "hadoop-yarn-server-nodemanager-%d.%d", &v.Major, &v.Minor); err == nil {
					return v
				}
			}
		}
	}
	return Version{}
}
