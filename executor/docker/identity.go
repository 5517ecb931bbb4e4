package docker

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"accelgate/executor/internal/idcheck"
	"accelgate/executor/internal/job"
	"accelgate/internal/sys/proc"
	"accelgate/internal/sys/safefs"
)

// A container's first process is a copy of this program, which runs idcheck and then executes the job's command.
//
// A job picks its own mount targets, and an engine follows links in them, so a job can mount a program of its own over
// any path that it knows. The copy is therefore in a directory with a secret name. Every user can read docker's command
// line, so the secret goes only in the environment file, as part of PATH:
//
//	--mount=target=/.accelgate --entrypoint=accelgate-identity-check
//	PATH=/.accelgate/SECRET:/.accelgate/SECRET/0:/.accelgate/SECRET/1
//
// 0, 1 and so on are links to the directories of the job's PATH, so that an operator's docker exec still finds programs.
// A mount over /.accelgate hides them all, and the container then fails to start.
const (
	checkMount     = idcheck.MountPoint
	checkProgram   = "accelgate-identity-check"
	checkPipe      = "report"
	maxPathLinks   = 64
	maxReportBytes = 4 << 10
	reportPoll     = 5 * time.Millisecond
)

// checksIdentity is false where the policy lets the image choose its user.
func (r runCommand) checksIdentity() bool { return !r.on("privileged") && !r.on("service-mode") }

func (l *launch) checkSource() string { return filepath.Join(l.tmpfs.Dir, "check") }

// installCheck fills the directory that is mounted into the container, and opens the pipe on which the check reports.
// It returns the environment variables that make the runtime find the check.
func (l *launch) installCheck(jobPath string) (env []string, err error) {
	if err := os.Mkdir(l.checkSource(), 0o700); err != nil {
		return nil, err
	}
	// The tmpfs around it is noexec, as /run often is.
	if err := unix.Mount("accelgate", l.checkSource(), "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755"); err != nil {
		return nil, &fs.PathError{Op: "mount a tmpfs on", Path: l.checkSource(), Err: err}
	}
	dir := filepath.Join(l.checkSource(), l.saved.CheckDir)
	program, pipe := filepath.Join(dir, checkProgram), filepath.Join(dir, checkPipe)
	err = errors.Join(safefs.MkdirAll(dir), copySelf(program), os.Chmod(program, 0o555), unix.Mkfifo(pipe, 0o600),
		os.Chmod(pipe, 0o622)) //nolint:gosec // only root and this container can reach the pipe
	if err != nil {
		return nil, err
	}
	search := []string{path.Join(checkMount, l.saved.CheckDir)}
	for i, entry := range filepath.SplitList(jobPath) {
		if name := strconv.Itoa(i); i < maxPathLinks && path.IsAbs(entry) && os.Symlink(entry, filepath.Join(dir, name)) == nil {
			search = append(search, path.Join(search[0], name))
		}
	}
	l.report, err = os.OpenFile(pipe, os.O_RDONLY|unix.O_NONBLOCK, 0)
	return []string{"PATH=" + strings.Join(search, ":"), idcheck.PathVariable + "=" + jobPath}, err
}

func copySelf(to string) error {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer self.Close()
	file, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, self)
	return errors.Join(err, file.Close())
}

// lastArguments end the arguments of docker create; docker reads no option after the image.
// mounts are all the container's mounts but the check's own.
func (l *launch) lastArguments(image imageConfig, mounts []mount) ([]string, error) {
	name, command := l.command["image"], l.list("launch-command")
	if !l.checksIdentity() {
		return append([]string{name}, command...), nil
	}
	if len(command) == 0 {
		command = image.Cmd
	}
	check := idcheck.Entrypoint{User: l.user.Identity, ReportPipe: checkPipe, Command: slices.Concat(image.Entrypoint, command)}
	if len(check.Command) == 0 {
		return nil, fmt.Errorf("image %q has no entry point and no command; give the job a command", name)
	}
	for _, m := range mounts {
		check.MountTargets = append(check.MountTargets, path.Clean(m.target))
	}
	for _, volume := range slices.Sorted(maps.Keys(image.Volumes)) {
		check.MountTargets = append(check.MountTargets, path.Join("/", volume))
	}
	return append([]string{
		// Docker would run an init and a health check from paths that the job controls, with no identity check.
		"--init=false", "--no-healthcheck",
		mount{source: l.checkSource(), target: checkMount}.option(), "--entrypoint=" + checkProgram, name,
	}, check.Args()...), nil
}

// awaitCheck returns when the container's first process has passed the check and executed the job's command.
// pid is 0 if the container has ended.
func (l *launch) awaitCheck(pid int) (mountsFixed bool, err error) {
	deadline := time.Now().Add(callTimeout)
	if err := l.report.SetReadDeadline(deadline); err != nil {
		return false, err
	}
	process, _ := proc.Identify(pid) // one that has ended is not alive below
	for {
		alive := process.Alive()
		// A pipe that no writer has opened yet reads as empty.
		report, err := io.ReadAll(io.LimitReader(l.report, maxReportBytes))
		switch {
		case err != nil:
			return false, fmt.Errorf("the container's identity check: %w", err)
		case len(report) > 1:
			return false, fmt.Errorf("the container did not start: %s", report[1:])
		case len(report) == 1:
			return report[0] == idcheck.MountsFixed, nil
		case !alive:
			return false, errors.New("the container ended before its identity was checked; see dockerd's log")
		}
		time.Sleep(reportPoll)
	}
}

// withIdentityCheck puts the container's check before a command for docker exec, which looks the groups up again.
func withIdentityCheck(n *job.Node, container string, command []string) ([]string, error) {
	dir, err := stateDir(n)
	if err != nil {
		return nil, err
	}
	saved, err := loadSaved(savedPath(dir, container))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if saved.CheckDir == "" { // the image chose the user, or another executor created the container
		return command, nil
	}
	check := idcheck.Entrypoint{User: saved.User, Command: command}
	return append([]string{path.Join(checkMount, saved.CheckDir, checkProgram)}, check.Args()...), nil
}
