package docker

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// The forms of the words that reach docker. None can start with a dash.
const (
	imageForm   = `([a-zA-Z0-9][a-zA-Z0-9.-]*(:\d+)?/)?[a-z0-9][a-z0-9_.-]*(/[a-z0-9][a-z0-9_.-]*)*(:\w[\w.-]*)?(@sha256:[a-f0-9]{12,64})?`
	wordForm    = `[a-zA-Z0-9][a-zA-Z0-9_.-]*` // a volume or a host
	signalForm  = `[a-zA-Z0-9][a-zA-Z0-9+-]*`  // TERM, SIGUSR1, SIGRTMIN+3, 15
	secondsForm = `\d{1,9}`
	portForm    = `((\d{1,3}(\.\d{1,3}){3}:)?\d{1,5})?:\d{1,5}`
	tmpfsForm   = `/[^:]+`
	deviceForm  = `/[^:]+:/[^:]+`
	mountForm   = `[^:]+:/[^:]*:r[ow](\+r?(shared|slave|private))?`
)

// checkForm compiles its pattern when called, so that the executor's other calls do not pay for it.
func checkForm(what, value, form string) error {
	if !regexp.MustCompile(`^(?:` + form + `)$`).MatchString(value) {
		return fmt.Errorf("%s %.200q is malformed; it has to match %s", what, value, form)
	}
	return nil
}

// fromRegistry reports whether an entry names the image's registry, or a directory of it.
// The entry "library" also stands for the images that name no registry.
func fromRegistry(image string, entries []string) bool {
	return slices.ContainsFunc(entries, func(entry string) bool {
		entry = strings.TrimSuffix(entry, "/")
		return strings.HasPrefix(image, entry+"/") || entry == "library" && !strings.Contains(image, "/")
	})
}

// notListed is the refusal of a value that the list docker.allowed.KEY lacks.
func notListed(what, value, key string) error {
	return fmt.Errorf("%s %.200q is not allowed; add it to docker.allowed.%s (TOML: executor.docker.allowed_%s)",
		what, value, key, strings.ReplaceAll(key, "-", "_"))
}

// switchedOff is the refusal of something that docker.KEY.enabled turns on.
func switchedOff(what, key string) error {
	return fmt.Errorf("%s is not allowed; set docker.%s.enabled=true (TOML: executor.docker.%s)",
		what, key, strings.ReplaceAll(key, "-", "_"))
}
