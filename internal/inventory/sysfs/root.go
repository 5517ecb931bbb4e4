// Package sysfs reads what the kernel says of a machine's hardware, from the
// /sys, /proc and /dev below one directory.
package sysfs

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// Root is the directory that stands for "/". Its methods take and return paths
// as seen from inside it, such as "/sys/class/drm". Attributes come and go with
// drivers, so one that cannot be read is simply empty.
type Root string

// Path gives the path by which this process reaches name.
func (r Root) Path(name string) string { return filepath.Join(string(r), name) }

// Exists reports whether name leads to anything.
func (r Root) Exists(name string) bool {
	_, err := os.Stat(r.Path(name))
	return err == nil
}

// Text reads an attribute, without the space around it.
func (r Root) Text(name string) string {
	content, _ := os.ReadFile(r.Path(name))
	return strings.TrimSpace(string(content))
}

// Int reads a decimal or 0x attribute.
func (r Root) Int(name string) (value int, ok bool) {
	number, err := strconv.ParseInt(r.Text(name), 0, 0)
	return int(number), err == nil
}

// Table reads a file whose lines are a key, the separator and a value.
func (r Root) Table(name, separator string) map[string]string {
	table := map[string]string{}
	for line := range strings.Lines(r.Text(name)) {
		if key, value, found := strings.Cut(line, separator); found {
			table[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
	return table
}

// Glob lists what matches pattern, shorter paths first, so that card2 comes before card10.
func (r Root) Glob(pattern string) []string {
	matches, _ := fs.Glob(os.DirFS(string(r)), strings.TrimPrefix(pattern, "/"))
	for i, match := range matches {
		matches[i] = "/" + match
	}
	slices.SortFunc(matches, func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) })
	return matches
}

// is reports whether name itself, not what it links to, has the mode bit.
func (r Root) is(name string, mode fs.FileMode) bool {
	info, err := os.Lstat(r.Path(name))
	return err == nil && info.Mode()&mode != 0
}

// Resolve gives the real path of the regular file at name. Links are followed
// as a process below the root would follow them.
func (r Root) Resolve(name string) (path string, found bool) {
	path, err := securejoin.SecureJoin(string(r), name)
	if err != nil {
		return "", false
	}
	info, err := os.Stat(path)
	return path, err == nil && info.Mode().IsRegular()
}
