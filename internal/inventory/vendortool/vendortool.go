// Package vendortool finds and runs the programs that discovery queries about devices.
package vendortool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"accelgate/internal/inventory/sysfs"
	"accelgate/internal/sys/proc"
	"accelgate/internal/sys/safefs"
	"accelgate/internal/sys/tool"
	"accelgate/internal/text/textfile"
)

// Locate returns the program that a setting names, itself or by its directory.
// With no setting, it looks in the fixed PATH below root, and may return "".
func Locate(setting, name string, root sysfs.Root) string {
	if info, err := os.Stat(setting); err == nil && info.IsDir() {
		return filepath.Join(setting, name)
	}
	if setting != "" {
		return setting
	}
	for _, dir := range filepath.SplitList(tool.SystemPath) {
		if path, found := root.Resolve(dir + "/" + name); found {
			return path
		}
	}
	return ""
}

// Vet refuses code that another account could swap, if root is about to run it.
// Starting a job can trigger discovery, so that account would become root.
// It also refuses our discovery shims for YARN, which would call themselves without end.
func Vet(path string) error {
	if target, err := filepath.EvalSymlinks(path); err == nil && strings.HasSuffix(filepath.Dir(target), "/lib/accelgate/yarn") {
		return fmt.Errorf("%q is accelgate's own discovery shim, which is for yarn-site.xml; name the vendor's program", path)
	}
	if !proc.HostRoot() {
		_, err := os.Stat(path)
		return err
	}
	return safefs.CheckConfigured(path)
}

// Text runs a program, with env beside the fixed environment, and returns what
// it printed, also when it fails. The setting is named in errors.
func Text(ctx context.Context, setting, path string, env []string, args ...string) (string, error) {
	if path == "" {
		return "", fmt.Errorf("the program is in none of %s; install it, or set %s", tool.SystemPath, setting)
	}
	if err := Vet(path); errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%q does not exist; correct %s", path, setting)
	} else if err != nil {
		return "", err
	}
	command := exec.Command(path, args...)
	command.Env = append(tool.Env(), env...)
	output, err := tool.Run(ctx, command)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "", fmt.Errorf("%w; run it by hand, or raise discovery.timeout", err)
	case errors.Is(err, fs.ErrPermission):
		return "", fmt.Errorf("%w; make it executable with chmod +x", err)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOEXEC):
		return "", fmt.Errorf("%w; check its #! line, and save it with Unix line ends and no byte order mark", err)
	}
	text, undecoded := textfile.Decode(bytes.NewReader(output), path, int64(len(output)))
	return text, errors.Join(err, undecoded)
}
