// Package docker runs YARN's Docker containers. It reads the NodeManager's command files,
// checks them against the [docker] policy, and builds the docker program's arguments itself.
package docker

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	commandHeader = "[docker-command-execution]"
	// maxFileBytes bounds a command file, its environment file and its credentials.
	maxFileBytes = 1 << 20
	// maxEnvLineBytes is the longest line that docker reads from an environment file.
	maxEnvLineBytes = 64<<10 - 1

	boolKeys = "privileged detach rm use-entry-point use-yarn-sysfs service-mode interactive tty"
	textKeys = "docker-command name user image launch-command workdir net hostname mounts tmpfs devices " +
		"cap-add cap-drop group-add cgroup-parent pid ports-mapping runtime volume-driver log-dir " +
		"docker-config signal format sub-command volume driver time hierarchy environ"
)

// command is a command file's keys and values. An absent key reads as empty.
type command map[string]string

// parseCommand keeps each value as it was written: unlike in container-executor.cfg,
// # starts no comment, since the values are users' text.
func parseCommand(text string) (command, error) {
	if strings.ContainsRune(text, 0) {
		return nil, errors.New("the command file contains a NUL byte")
	}
	text = strings.TrimLeft(text, "\ufeff \t\r\n")
	if strings.HasPrefix(text, commandHeader+"\r\n") {
		text = strings.ReplaceAll(text, "\r\n", "\n")
	}
	head, body, _ := strings.Cut(text, "\n")
	if strings.TrimSpace(head) != commandHeader {
		return nil, fmt.Errorf("the command file starts with %.80q, not with %s", head, commandHeader)
	}
	c := command{}
	for line := range strings.SplitSeq(body, "\n") {
		if strings.TrimSpace(line) == "" {
			continue
		}
		key, value, isPair := strings.Cut(line, "=")
		if !isPair {
			return nil, fmt.Errorf("the command file's line %.80q is not key=value", line)
		}
		if err := c.set(strings.TrimSpace(key), value); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c command) set(key, value string) error {
	if _, repeated := c[key]; repeated {
		return fmt.Errorf("the command file has %q twice", key)
	}
	switch {
	case slices.Contains(strings.Fields(textKeys), key):
	case slices.Contains(strings.Fields(boolKeys), key):
		if value = strings.ToLower(strings.TrimSpace(value)); value != "true" && value != "false" {
			return fmt.Errorf("the command file's %s is %.80q; give true or false", key, value)
		}
	default:
		return fmt.Errorf("the command file has the unknown key %.80q", key)
	}
	c[key] = value
	return nil
}

func (c command) on(key string) bool { return c[key] == "true" }

// list splits a value at its commas; the format has no way to quote one.
func (c command) list(key string) []string {
	return strings.FieldsFunc(c[key], func(r rune) bool { return r == ',' })
}

// parseEnvFile reads the file that environ names. It refuses a line that docker
// would drop, change, or fill from its own environment.
func parseEnvFile(text string) ([]string, error) {
	var env []string
	for line := range strings.Lines(strings.TrimRight(text, "\n")) {
		line = strings.TrimSuffix(line, "\n")
		name, _, isPair := strings.Cut(line, "=")
		var problem string
		switch {
		case !isPair:
			// The line is not shown: it is the rest of a value, perhaps a secret.
			return nil, fmt.Errorf("line %d of the environment file is not NAME=value; "+
				"Docker cannot pass a value with a line break", len(env)+1)
		case name == "" || name[0] == '#' || strings.HasPrefix(name, "\ufeff") || strings.ContainsFunc(name, unicode.IsSpace):
			problem = "has a name that is empty, starts with # or contains a space"
		case !utf8.ValidString(line) || strings.ContainsRune(line, 0) || strings.HasSuffix(line, "\r"):
			problem = "is not UTF-8, contains a NUL or ends in a carriage return"
		case len(line) > maxEnvLineBytes:
			problem = fmt.Sprintf("is over %d bytes", maxEnvLineBytes)
		}
		if problem != "" {
			return nil, fmt.Errorf("environment variable %.80q %s, which Docker cannot pass; change it, or use script mode",
				name, problem)
		}
		env = append(env, line)
	}
	return env, nil
}
