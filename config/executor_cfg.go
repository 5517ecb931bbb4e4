package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"accelgate/internal/text/suggest"
	"accelgate/internal/text/textfile"
)

const (
	maxExecutorCfgBytes = 1 << 20
	maxExecutorCfgLines = 10_000
)

// ExecutorCfg is a container-executor.cfg as it was read.
type ExecutorCfg struct {
	Path     string
	Executor Executor
	// Lines has the line of each key that the file sets, by ExecutorKey.TOML.
	Lines    map[string]int
	Warnings []ExecutorWarning
}

// ExecutorWarning is a line that does not do what its author probably intended.
type ExecutorWarning struct {
	Line    int
	Message string
	Fix     string
	// Unknown is set for a key or section that does not exist, which is usually a typo.
	Unknown bool
}

// ReadExecutorCfg reads Hadoop's container-executor.cfg. It does not check who owns it.
func ReadExecutorCfg(path string) (*ExecutorCfg, error) {
	content, err := textfile.Read(path, maxExecutorCfgBytes)
	if err != nil {
		return nil, err
	}
	return ParseExecutorCfg(path, content)
}

// ParseExecutorCfg is ReadExecutorCfg for text that was read from the path.
func ParseExecutorCfg(path, content string) (*ExecutorCfg, error) {
	cfg := &ExecutorCfg{Path: path, Executor: DefaultExecutor(), Lines: map[string]int{}}
	keys := cfg.Executor.Keys()
	lines := strings.Split(strings.TrimSuffix(textfile.WithLF(content), "\n"), "\n")
	if len(lines) > maxExecutorCfgLines {
		return nil, fmt.Errorf("%s has more than %d lines; is it a container-executor.cfg?", path, maxExecutorCfgLines)
	}
	section := ""
	for i, line := range lines {
		line, _, _ = strings.Cut(line, "#")
		line = strings.TrimSpace(line)
		name, value, isPair := strings.Cut(line, "=")
		var err error
		switch {
		case line == "":
		case !utf8.ValidString(line):
			err = fmt.Errorf("%.80q is not UTF-8; save the file as UTF-8", line)
		case line[0] == '[' && line[len(line)-1] == ']':
			section = strings.ToLower(strings.TrimSpace(line[1 : len(line)-1]))
			cfg.checkSection(keys, i+1, section)
		case isPair:
			err = cfg.assign(keys, i+1, section, strings.TrimSpace(name), strings.TrimSpace(value))
		default:
			err = fmt.Errorf("%.80q is neither key=value nor a [section]; fix it, or start it with #", line)
		}
		if err != nil {
			return nil, &textfile.Error{Path: path, Line: i + 1, Err: err}
		}
	}
	return cfg, nil
}

func (c *ExecutorCfg) warn(line int, message, fix string) {
	c.Warnings = append(c.Warnings, ExecutorWarning{Line: line, Message: message, Fix: fix})
}

// warnTypo reports an unknown "key" or "section". format is how the file writes a name of that kind.
func (c *ExecutorCfg) warnTypo(line int, kind, format, name string, known []string) {
	nearest, _ := suggest.Nearest(name, known)
	c.Warnings = append(c.Warnings, ExecutorWarning{
		Line: line, Message: fmt.Sprintf("unknown %s %.80q is ignored", kind, name),
		Fix: "the nearest known " + kind + " is " + fmt.Sprintf(format, nearest), Unknown: true,
	})
}

func (c *ExecutorCfg) checkSection(keys []ExecutorKey, line int, section string) {
	var known []string
	for _, key := range keys {
		if key.Section != "" {
			known = append(known, key.Section)
		}
	}
	if section != "" && !slices.Contains(known, section) {
		c.warnTypo(line, "section", "[%s]", section, known)
	}
}

func (c *ExecutorCfg) assign(keys []ExecutorKey, line int, section, name, value string) error {
	at := slices.IndexFunc(keys, func(k ExecutorKey) bool {
		return k.Section == section && strings.EqualFold(k.Name, name)
	})
	if at < 0 {
		c.warnUnknown(keys, line, section, name)
		return nil
	}
	key := keys[at]
	if value == "" {
		return nil
	}
	if first, repeated := c.Lines[key.TOML]; repeated {
		c.warn(line, fmt.Sprintf("%s is set again, and only line %d counts", key.Name, first), "keep one of the two")
		return nil
	}
	c.Lines[key.TOML] = line
	err := key.field.set(value)
	switch {
	case errors.Is(err, errNotToggle):
		c.warn(line, fmt.Sprintf("%s=%.80q %v, and counts as false", key.Name, value, err), "write true or false")
	case err != nil:
		return fmt.Errorf("%s=%.80q %w", key.Name, value, err)
	case strings.ContainsAny(value[:1], `"'`):
		c.warn(line, fmt.Sprintf("the quotes around %s's value count as part of it", key.Name), "remove them")
	}
	return nil
}

// warnUnknown distinguishes a key in the wrong section from a typo.
func (c *ExecutorCfg) warnUnknown(keys []ExecutorKey, line int, section, name string) {
	var names, sections []string
	for _, key := range keys {
		names = append(names, key.Name)
		if strings.EqualFold(key.Name, name) {
			sections = append(sections, key.Section)
		}
	}
	switch {
	case name == "yarn.nodemanager.local-dirs" || name == "yarn.nodemanager.log-dirs":
		c.warn(line, name+" is ignored, since the NodeManager names its directories in each call", "remove it")
	case len(sections) == 0:
		c.warnTypo(line, "key", "%s", name, names)
	case sections[0] == "":
		c.warn(line, fmt.Sprintf("%s is a top-level key, and is ignored below [%.80s]", name, section),
			"move it above the first [section]")
	default:
		c.warn(line, name+" is ignored outside its section", "move it below ["+strings.Join(sections, "] or [")+"]")
	}
}
