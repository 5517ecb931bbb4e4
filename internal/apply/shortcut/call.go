package shortcut

import (
	"slices"
	"syscall"
)

const aliasMark = "@"

// Alias names a container's lease for the verbs that are given no bundle.
func Alias(runtimeRoot, id string) string { return runtimeRoot + aliasMark + id }

// needsWrapper parses no flags, so any argument may be the verb or the container's id.
func (r Route) needsWrapper(args []string) bool {
	for at, arg := range args {
		switch arg {
		case "restore", "--help", "-h", "--version", "-v":
			return true
		case "create", "run":
			if !r.asksNothing(args[at+1:]) {
				return true
			}
		case "kill", "delete":
			if r.mayList(aliasMark, args[at+1:]...) {
				return true
			}
		}
	}
	return false
}

// asksNothing knows only the call that engines make: --bundle DIRECTORY comes first, and the id last.
func (r Route) asksNothing(args []string) bool {
	otherSpec := func(arg string) bool {
		return contains(arg, "-bundle") || contains(arg, "-config") || len(arg) > 1 && arg[0] == '-' && (arg[1] != '-' || contains(arg, "--b"))
	}
	if r.OwnVariables != "" || len(args) < 3 || args[0] != "--bundle" || slices.ContainsFunc(args[2:], otherSpec) {
		return false
	}
	spec, err := read(args[1] + "/config.json")
	id := args[len(args)-1]
	// A lease that has this container's name or cgroup must be swept first. Both end in the id.
	return err == nil && !MayConcern(spec) && cgroupEndsIn(spec, id) && !r.mayList("", id)
}

// MayConcern is false for the text of a spec that has no request, has not been edited, and is not a pod's.
func MayConcern(spec string) bool {
	return slices.ContainsFunc([]string{
		"accelgate.", "ACCELGATE_", "_VISIBLE_DEVICES", "DOCKER_RESOURCE_", "nvidia-container-devices", "io.kubernetes.",
		`\u`, // an escape could spell any of those
	}, func(text string) bool { return contains(spec, text) })
}

func cgroupEndsIn(spec, id string) bool {
	const key = `"cgroupsPath":"`
	at := index(spec, key)
	if at < 0 {
		return false
	}
	value := spec[at+len(key):]
	return contains(value[:index(value, `"`)+1], id+`"`)
}

// mayList looks in the ledger for any of the ids, after the prefix. The ledger quotes an id that has unusual characters.
func (r Route) mayList(prefix string, ids ...string) bool {
	unusual := func(c byte) bool { return c <= ' ' || c > '~' || c == '\\' || c == '"' || c == '%' }
	ledger, err := read(r.Ledger)
	return err != nil && err != syscall.ENOENT || //nolint:errorlint // it is a bare errno
		slices.ContainsFunc(ids, func(id string) bool { return slices.ContainsFunc([]byte(id), unusual) || contains(ledger, prefix+id) })
}

func contains(text, part string) bool { return index(text, part) >= 0 }

func index(text, part string) int {
	for at := range len(text) - len(part) + 1 {
		if part == "" || text[at] == part[0] && text[at:at+len(part)] == part {
			return at
		}
	}
	return -1
}
