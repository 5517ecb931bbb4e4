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

// record is how a container was made. A relaunch brings only the container's name,
// and is held to the policy and the allocation anew from this.
type record struct {
	Command   command
	Variables []string
	// Made is all that docker was given, to tell whether the stopped container still fits.
	Made []string
}

func stateDirectory(n *job.Node) (string, error) {
	dir := filepath.Join(n.Config.StateDir, "docker")
	return dir, binds.MakeRootsDirectory(dir)
}

func recordPath(home, container string) string { return filepath.Join(home, container+".json") }
func stagePath(home, container string) string  { return filepath.Join(home, container) }

func (r record) save(path string) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return safefs.WriteFile(path, text, 0o600)
}

func loadRecord(path string) (record, error) {
	var r record
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return r, errors.New("only a container that this executor launched since the last boot can be relaunched; let YARN start a new one")
	} else if err != nil {
		return r, err
	}
	if err := json.Unmarshal(text, &r); err != nil {
		return r, fmt.Errorf("%s: %w", path, err)
	}
	return r, nil
}

// forget removes the record, and the stage that a killed executor may have left.
func forget(n *job.Node, container string) error {
	home, err := stateDirectory(n)
	if err != nil {
		return err
	}
	return errors.Join(binds.RemoveStage(stagePath(home, container)), os.RemoveAll(recordPath(home, container)))
}
