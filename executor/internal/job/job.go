package job

import (
	"cmp"
	"strconv"
	"strings"

	"accelgate/executor/internal/account"
	"accelgate/executor/internal/exit"
	"accelgate/internal/sys/safefs"
)

// Job is one YARN container as the NodeManager describes it. Its paths are not trusted.
type Job struct {
	RunAs account.User
	// User is the submitter, and only names directories.
	User      string
	App       string
	Container string

	WorkDir    string
	Script     string
	Tokens     string
	Keystore   string // with Truststore, or neither
	Truststore string
	PidFile    string
	LocalDirs  []string
	LogDirs    []string
}

// ParseLaunch reads what follows the command number in a plain or a Docker launch, up to LOG_DIRS.
// It returns the one or two arguments that are left.
func ParseLaunch(runAs account.User, user string, args []string) (*Job, []string, error) {
	wrong := exit.Arguments.Errorf("a launch takes APP CONTAINER WORK_DIR SCRIPT TOKENS [--http | --https KEYSTORE TRUSTSTORE] "+
		"PID_FILE LOCAL_DIRS LOG_DIRS and one or two more arguments; got %d in all", len(args))
	if len(args) < 9 {
		return nil, nil, wrong
	}
	j := &Job{RunAs: runAs, User: user, App: args[0], Container: args[1], WorkDir: args[2], Script: args[3], Tokens: args[4]}
	rest := args[5:]
	switch rest[0] {
	case "--http":
		rest = rest[1:]
	case "--https":
		j.Keystore, j.Truststore, rest = rest[1], rest[2], rest[3:]
	}
	if len(rest) != 4 && len(rest) != 5 {
		return nil, nil, wrong
	}
	j.PidFile, j.LocalDirs, j.LogDirs = rest[0], SplitList(rest[1]), SplitList(rest[2])
	return j, rest[3:], j.Check()
}

// SplitList splits the NodeManager's lists of paths.
func SplitList(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == '%' })
}

// Check validates the names that become directories.
func (j *Job) Check() error {
	return cmp.Or(CheckUserName(j.User), CheckAppID(j.App), CheckContainerID(j.Container))
}

// WritePid writes the pid file, as the NodeManager.
func WritePid(manager account.Identity, pidFile string, pid int) error {
	return exit.PidFile.Wrap(writeNumber(manager, pidFile, pid))
}

// WriteExitCode writes the file from which a restarted NodeManager learns how the job ended.
func WriteExitCode(manager account.Identity, pidFile string, status int) error {
	return writeNumber(manager, ExitCodeFile(pidFile), status)
}

// ExitCodeFile is the name that the NodeManager expects.
func ExitCodeFile(pidFile string) string { return pidFile + ".exitcode" }

func writeNumber(manager account.Identity, unsafePath string, number int) error {
	return manager.As(func() error {
		parent, name, err := safefs.OpenParent(unsafePath)
		if err != nil {
			return err
		}
		defer parent.Close()
		return parent.Put(name, 0o700, strings.NewReader(strconv.Itoa(number)))
	})
}
