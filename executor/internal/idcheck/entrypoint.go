package idcheck

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"accelgate/executor/internal/account"
	"accelgate/executor/internal/exit"
	"accelgate/internal/sys/safefs"
)

// Flag is the first argument of a copy of the executor that runs as a Docker container's entry point.
// Docker does not pause between creating a process and starting it, so the check has to run inside the container.
const Flag = "--verify-identity"

// MountPoint is where a container has the directory with that copy.
const MountPoint = "/.accelgate"

// PathVariable holds the job's PATH, which the entry point restores. The container's own PATH leads to the entry point.
const PathVariable = "ACCELGATE_JOB_PATH"

// The first byte that the entry point writes to the report pipe. An error message may follow; the pipe closes on exec.
const (
	// MountsFixed means that the job cannot redirect any mount point, so the container is safe to start again.
	MountsFixed = 'F'
	// MountsMovable means that the job could replace the way to a mount point with a link.
	MountsMovable = 'M'
)

// Entrypoint is what the check inside a container is told.
type Entrypoint struct {
	User account.Identity
	// ReportPipe names a pipe, beside the program, that the executor reads. It is empty for a shell in a running container.
	ReportPipe string
	// MountTargets are absolute paths in the container.
	MountTargets []string
	Command      []string
}

// Args returns the arguments that Main reads: Flag UID,GID[,GID...] REPORT_PIPE [MOUNT_TARGET...] -- COMMAND...
func (e Entrypoint) Args() []string {
	var ids []string
	for _, id := range slices.Concat([]int{e.User.UID, e.User.GID}, e.User.Groups) {
		ids = append(ids, strconv.Itoa(id))
	}
	return slices.Concat([]string{Flag, strings.Join(ids, ","), e.ReportPipe}, e.MountTargets, []string{"--"}, e.Command)
}

func parseArgs(args []string) (Entrypoint, error) {
	end := slices.Index(args, "--")
	if end >= 2 && end < len(args)-1 {
		if ids, err := parseIDs(strings.Split(args[0], ",")); err == nil && len(ids) >= 2 {
			user := account.Identity{UID: ids[0], GID: ids[1], Groups: ids[2:]}
			return Entrypoint{User: user, ReportPipe: args[1], MountTargets: args[2:end], Command: args[end+1:]}, nil
		}
	}
	return Entrypoint{}, errors.New(Flag + " takes UID,GID[,GID...] REPORT_PIPE [MOUNT_TARGET...] -- COMMAND [ARGUMENT...]")
}

// Main takes the arguments after Flag. It replaces this process with the command, or else returns an exit code.
func Main(args []string) int {
	fmt.Fprintln(os.Stderr, "container-executor:", run(args))
	return int(exit.Docker)
}

func run(args []string) error {
	// Anyone who can run the installed setuid program can pass Flag to it.
	if os.Geteuid() == 0 || os.Geteuid() != os.Getuid() || os.Getegid() != os.Getgid() {
		return errors.New(Flag + " does not run as root, setuid or setgid")
	}
	e, err := parseArgs(args)
	if err != nil {
		return err
	}
	if e.ReportPipe == "" {
		return e.verifyAndExec()
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// This fails if nobody reads the pipe, so a container that starts after its executor gave up runs nothing.
	report, err := os.OpenFile(filepath.Join(filepath.Dir(self), e.ReportPipe), os.O_WRONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return fmt.Errorf("no executor is waiting for this container: %w", err)
	}
	defer report.Close()
	mounts := byte(MountsFixed)
	if slices.ContainsFunc(e.MountTargets, movable) {
		mounts = MountsMovable
	}
	if _, err := report.Write([]byte{mounts}); err != nil {
		return err
	}
	if filepath.Dir(filepath.Dir(self)) == MountPoint {
		err = e.verifyAndExec()
	} else { // the job could redirect the link before a relaunch or a shell
		err = errors.New(MountPoint + " is a link in the image; remove it")
	}
	fmt.Fprint(report, err)
	return err
}

// movable reports whether anyone but root can change where a mount point's path leads.
func movable(target string) bool {
	info, err := os.Lstat(target)
	return err != nil || info.Mode()&fs.ModeSymlink != 0 || safefs.CheckConfigured(filepath.Dir(target)) != nil
}

// verifyAndExec returns only on failure.
func (e Entrypoint) verifyAndExec() error {
	groups, err := os.Getgroups()
	if err != nil {
		return err
	}
	if err := compare([]int{os.Getuid()}, append(groups, os.Getgid()), e.User); err != nil {
		return err
	}
	// The runtime entered the working directory as root, perhaps by a link into another user's private one.
	dir, err := unix.Getwd()
	if err == nil {
		err = unix.Chdir(dir)
	}
	if err != nil {
		return fmt.Errorf("the run-as user cannot reach the working directory %q: %w; choose another", dir, err)
	}
	if err := errors.Join(os.Setenv("PATH", os.Getenv(PathVariable)), os.Unsetenv(PathVariable)); err != nil {
		return err
	}
	program, err := exec.LookPath(e.Command[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return err
	}
	return fmt.Errorf("exec %q: %w", program, syscall.Exec(program, e.Command, os.Environ()))
}
