// Package hadoopconf reads Hadoop's XML configuration files to the same values
// as org.apache.hadoop.conf.Configuration, and keeps where each was written.
package hadoopconf

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// A Property is one name and value, and the file and line that set them.
type Property struct {
	Name string
	// Value is untrimmed, as Hadoop keeps it.
	Value string
	// Valueless marks a property with no value or an empty <value> element.
	// Hadoop ignores it, so an earlier value stays in force.
	Valueless bool
	Final     bool
	File      string
	Line      int
}

// Trimmed returns the value as Hadoop's getTrimmed does.
func (p Property) Trimmed() string { return trim(p.Value) }

// List returns the value as Hadoop's getTrimmedStrings does: split at commas
// and line ends, keeping empty items unless they come last.
func (p Property) List() []string {
	items := regexp.MustCompile(`\s*[,\n]\s*`).Split(p.Trimmed(), -1)
	for len(items) > 0 && items[len(items)-1] == "" {
		items = items[:len(items)-1]
	}
	return items
}

// trim is Java's String.trim, which leaves a no-break space alone.
func trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return r <= ' ' })
}

// A Config holds the values in force after several files are laid over each other.
type Config struct {
	values    map[string]Property
	finals    map[string]Property
	lookupEnv func(string) (string, bool)
}

// Merge lays files over each other: the last value wins, unless an earlier
// property of that name is final. lookupEnv answers ${env.NAME}.
func Merge(lookupEnv func(string) (string, bool), files ...[]Property) Config {
	config := Config{values: map[string]Property{}, finals: map[string]Property{}, lookupEnv: lookupEnv}
	for _, file := range files {
		for _, property := range file {
			if _, locked := config.finals[property.Name]; locked {
				continue
			}
			if !property.Valueless {
				config.values[property.Name] = property
			}
			if property.Final {
				config.finals[property.Name] = property
			}
		}
	}
	return config
}

// Names lists the properties that have a value, in order.
func (c Config) Names() []string { return slices.Sorted(maps.Keys(c.values)) }

// Raw returns a property with its ${…} as written.
func (c Config) Raw(name string) (Property, bool) {
	property, set := c.values[name]
	return property, set
}

// Final returns the property that keeps later files from setting name.
func (c Config) Final(name string) (Property, bool) {
	property, locked := c.finals[name]
	return property, locked
}

// Get returns a property with its ${…} replaced. One that is not set is
// Valueless and has no File.
func (c Config) Get(name string) (Property, error) {
	property, set := c.values[name]
	if !set {
		return Property{Name: name, Valueless: true}, nil
	}
	value, err := c.expand(property.Value)
	if err != nil {
		return property, &Error{File: property.File, Line: property.Line, Err: fmt.Errorf("%q %w", name, err)}
	}
	property.Value = value
	return property, nil
}
