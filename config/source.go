package config

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"

	"accelgate/internal/text/tomlfile"
)

// source is the text that a config came from, kept to name lines in messages.
type source struct {
	tomlfile.File
	keys, unknown []toml.Key
}

// Path is the file that was read, and empty when there was none.
func (c *Config) Path() string { return c.source.Path }

// Digest changes whenever the file's text does.
func (c *Config) Digest() string {
	hash := fnv.New64a()
	hash.Write([]byte(c.source.Text))
	return strconv.FormatUint(hash.Sum64(), 16)
}

// Defines reports whether the file has the key or table, such as "policy.allowed".
func (c *Config) Defines(key string) bool { return hasKey(c.source.keys, key) }

// Line is where the file sets the key, or 0.
func (c *Config) Line(key string) int {
	if at := slices.IndexFunc(c.source.keys, func(k toml.Key) bool { return isUnder(k, key) }); at >= 0 {
		return c.source.lineOf(c.source.keys[at])
	}
	return 0
}

// errorAt is an error about the key's value, with its file and line.
func (c *Config) errorAt(key string, cause error) error {
	return c.source.ErrorOn(c.Line(key), fmt.Errorf("%s: %w", key, cause))
}

// lineOf is the first line that has the key in exactly this spelling.
func (s source) lineOf(key toml.Key) int {
	for other, line := range s.Keys() {
		if slices.Equal(other, key) {
			return line
		}
	}
	return 0
}

func hasKey(keys []toml.Key, name string) bool {
	return slices.ContainsFunc(keys, func(k toml.Key) bool { return isUnder(k, name) })
}

// isUnder reports whether the key is the dotted name, or lies inside it, in any letter case.
func isUnder(key toml.Key, name string) bool {
	for _, part := range key {
		first, rest, more := strings.Cut(name, ".")
		if !strings.EqualFold(part, first) {
			return false
		} else if !more {
			return true
		}
		name = rest
	}
	return false
}
