package docker

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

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
	if errors.Is(err, fs.ErrNotExist) {
		return r, errors.New("only a container that this executor launched since the last boot can be relaunched; " +
			"let YARN start a new one")
	} else if err != nil {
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
	return errors.Join(binds.RemoveTmpfs(tmpfsPath(dir, container)), os.RemoveAll(savedPath(dir, container)))
}
