package docker

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// The patterns for values that reach docker. None can start with a dash, so none can be read as an option.
const (
	imagePattern = `([a-zA-Z0-9][a-zA-Z0-9.-]*(:\d+)?/)?[a-z0-9][a-z0-9_.-]*(/[a-z0-9][a-z0-9_.-]*)*` +
		`(:\w[\w.-]*)?(@sha256:[a-f0-9]{12,64})?`
	wordPattern    = `[a-zA-Z0-9][a-zA-Z0-9_.-]*` // a volume or a host
	signalPattern  = `[a-zA-Z0-9][a-zA-Z0-9+-]*`  // TERM, SIGUSR1, SIGRTMIN+3, 15
	secondsPattern = `\d{1,9}`
	portPattern    = `((\d{1,3}(\.\d{1,3}){3}:)?\d{1,5})?:\d{1,5}`
	tmpfsPattern   = `/[^:]+`
	devicePattern  = `/[^:]+:/[^:]+`
	mountPattern   = `[^:]+:/[^:]*:r[ow](\+r?(shared|slave|private))?`
)

// checkPattern compiles its pattern when called, so that the executor's other calls do not pay for it.
func checkPattern(what, value, pattern string) error {
	if !regexp.MustCompile(`^(?:` + pattern + `)$`).MatchString(value) {
		return fmt.Errorf("%s %.200q is malformed; it has to match %s", what, value, pattern)
	}
	return nil
}

// fromRegistry reports whether an entry names the image's registry, or a directory of it.
// The entry "library" also stands for the images that name no registry.
func fromRegistry(image string, entries []string) bool {
	return slices.ContainsFunc(entries, func(entry string) bool {
		entry = strings.TrimSuffix(entry, "/")
		return strings.HasPrefix(image, entry+"/") || entry == "library" && !strings.Contains(image, "/") && !mayBeID(image)
	})
}

// mayBeID reports whether Docker could take the name for the id of any local image, of which it accepts a prefix.
func mayBeID(image string) bool {
	return strings.HasPrefix(image, "sha256:") || strings.Trim(image, "0123456789abcdef") == ""
}

// notListed is the refusal of a value that the list docker.allowed.KEY lacks.
func notListed(what, value, key string) error {
	return fmt.Errorf("%s %.200q is not allowed; add it to docker.allowed.%s (TOML: executor.docker.allowed_%s)",
		what, value, key, strings.ReplaceAll(key, "-", "_"))
}

// disabled is the refusal of something that docker.KEY.enabled turns on.
func disabled(what, key string) error {
	return fmt.Errorf("%s is not allowed; set docker.%s.enabled=true (TOML: executor.docker.%s)",
		what, key, strings.ReplaceAll(key, "-", "_"))
}
