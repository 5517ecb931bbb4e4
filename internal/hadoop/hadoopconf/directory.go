package hadoopconf

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
)

// A Directory holds the properties of a configuration directory's files, by file name.
// A file that does not exist has no entry.
type Directory map[string][]Property

// DaemonFiles are the files that the NodeManager and the ResourceManager load, in their order.
func DaemonFiles() []string { return []string{CoreSite, YarnSite, ResourceTypes} }

// ReadDirectory reads the named files. It returns one error for each that exists and cannot be read.
func ReadDirectory(path string, names ...string) (dir Directory, faults []error) {
	dir = Directory{}
	for _, name := range names {
		properties, err := Read(filepath.Join(path, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			faults = append(faults, err)
		}
		dir[name] = properties
	}
	return dir, faults
}

// View returns the values in force for a program that loads DaemonFiles and then more.
func (d Directory) View(lookupEnv func(string) (string, bool), more ...[]Property) Config {
	var files [][]Property
	for _, name := range DaemonFiles() {
		files = append(files, d[name])
	}
	return Merge(lookupEnv, slices.Concat(files, more)...)
}
