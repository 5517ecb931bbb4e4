package wrapper

import (
	"slices"
	"strings"

	"accelgate/internal/apply/shortcut"
)

// call is what the wrapper needs of runc's or crun's command line, which is passed on unchanged.
type call struct {
	verb     string
	operands []string // the id, then for kill the signal
	bundle   string
	root     string
	log      string
	jsonLog  bool
	// managedCgroup is true when the runtime does not take cgroupsPath as a path.
	managedCgroup bool
}

// takesValue knows the flags of runc and crun that may have their value in the next argument.
func takesValue(flag string) bool {
	return slices.Contains([]string{
		// before the verb
		"root", "log", "log-format", "log-level", "criu", "rootless", "cgroup-manager",
		// create and run
		"bundle", "b", "config", "console-socket", "pidfd-socket", "pid-file", "preserve-fds",
		// restore
		"image-path", "work-path", "manage-cgroups-mode", "empty-ns", "lsm-profile", "lsm-mount-context", "network-lock",
	}, flag)
}

func parseCall(args []string) call {
	var c call
	var words []string
	for at := 0; at < len(args); at++ {
		arg := args[at]
		if arg == "--" {
			words = append(words, args[at+1:]...)
			break
		}
		if !strings.HasPrefix(arg, "-") {
			words = append(words, arg)
			if !creates(words[0]) && !slices.Contains([]string{"start", "kill", "delete"}, words[0]) {
				break // what follows exec is the user's own
			}
			continue
		}
		flag, value, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if !hasValue && takesValue(flag) && at+1 < len(args) {
			at++
			value = args[at]
		}
		c.setFlag(flag, value)
	}
	if len(words) > 0 {
		c.verb, c.operands = words[0], words[1:]
	}
	return c
}

func (c *call) setFlag(flag, value string) {
	switch flag {
	case "bundle", "b":
		c.bundle = value
	case "root":
		c.root = value
	case "log":
		c.log = strings.TrimPrefix(value, "file:") // crun's spelling
	case "log-format":
		c.jsonLog = value == "json"
	case "systemd-cgroup":
		c.managedCgroup = value != "false"
	case "cgroup-manager":
		c.managedCgroup = value != "cgroupfs"
	}
}

func creates(verb string) bool { return verb == "create" || verb == "run" || verb == "restore" }

func (c call) id() string { return c.operands[0] }

// alias names the lease for the verbs that are given no bundle.
func (c call) alias() string { return c.aliasOf(c.id()) }

func (c call) aliasOf(id string) string { return shortcut.Alias(c.root, id) }

// stops reports whether a kill sends a signal that engines end containers with.
func (c call) stops() bool {
	if len(c.operands) < 2 {
		return true
	}
	signal := strings.TrimPrefix(strings.ToUpper(c.operands[1]), "SIG")
	return slices.Contains([]string{"TERM", "15", "KILL", "9", "INT", "2", "QUIT", "3", "RTMIN+3", "37"}, signal)
}
