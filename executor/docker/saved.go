package docker

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"accelgate/executor/internal/account"
	"accelgate/executor/internal/binds"
	"accelgate/executor/internal/job"
	"accelgate/internal/sys/safefs"
)

// savedLaunch is kept for a relaunch, whose command file has only the container's name.
// The saved command is then checked against the policy and the allocation again.
type savedLaunch struct {
	Command command
	Env     []string `json:"Variables"`
	// CreateArgs is all that docker was given, to tell whether the stopped container still fits.
	CreateArgs []string `json:"Made"`
	// CheckDir is the secret directory of the container's identity check, if it has one. User is what that checks for.
	CheckDir string `json:",omitempty"`
	User     account.Identity
	// MountsFixed is the check's report that the job cannot redirect the container's mount points.
	MountsFixed bool `json:",omitempty"`
}

func stateDir(n *job.Node) (string, error) {
	dir := filepath.Join(n.Config.StateDir, "docker")
	return dir, binds.MakeTrustedDir(dir)
}

func savedPath(dir, container string) string { return filepath.Join(dir, container+".json") }
func tmpfsPath(dir, container string) string { return filepath.Join(dir, container) }

func (r savedLaunch) save(path string) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return safefs.WriteFile(path, text, 0o600)
}

func loadSaved(path string) (savedLaunch, error) {
	var r savedLaunch
	text, err := os.ReadFile(path)
	if err != nil {
		return r, err
	}
	if err := json.Unmarshal(text, &r); err != nil {
		return r, fmt.Errorf("%s: %w", path, err)
	}
	return r, nil
}

// forget removes the saved launch, and the tmpfs that a killed executor may have left.
func forget(n *job.Node, container string) error {
	dir, err := stateDir(n)
	if err != nil {
		return err
	}
	removed := os.RemoveAll(savedPath(dir, container))
	lock, err := binds.LockContainer(n.Config.StateDir, container)
	if errors.Is(err, binds.ErrRunning) {
		return removed // that launch removes its own tmpfs
	} else if err != nil {
		return err
	}
	defer lock.Close()
	return errors.Join(removed, binds.RemoveTmpfs(tmpfsPath(dir, container)))
}
