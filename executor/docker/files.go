package docker

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"accelgate/executor/internal/job"
)

func readCommand(n *job.Node, unsafePath string) (command, error) {
	text, err := n.ReadFile(unsafePath, maxFileBytes)
	if err != nil {
		return nil, err
	}
	return parseCommand(string(text))
}

// readEnvFile reads the environment file with the NodeManager's rights; docker would read it with root's.
func readEnvFile(n *job.Node, c command, commandFile string) ([]string, error) {
	file := c["environ"]
	if file == "" {
		return nil, nil
	}
	if filepath.Dir(file) != filepath.Dir(commandFile) {
		return nil, fmt.Errorf("environ %.200q is not beside the command file", file)
	}
	text, err := n.ReadFile(file, maxFileBytes)
	if err != nil {
		return nil, err
	}
	return parseEnvFile(string(text))
}

// credentials is all of a job's config.json that docker gets. The rest can name programs, which root would run.
type credentials struct {
	Auths map[string]struct {
		Auth          string `json:"auth,omitempty"`
		IdentityToken string `json:"identitytoken,omitempty"`
	} `json:"auths"`
}

// configOption copies the job's registry credentials, if it has any, into a directory that only root can read.
func configOption(n *job.Node, c command, dir string) ([]string, error) {
	if c["docker-config"] == "" {
		return nil, nil
	}
	file := filepath.Join(c["docker-config"], "config.json")
	text, err := n.ReadFile(file, maxFileBytes)
	if errors.Is(err, fs.ErrNotExist) {
		text = []byte("{}") // the NodeManager names the directory even when the job has no Docker credentials
	} else if err != nil {
		return nil, err
	}
	var kept credentials
	if err := json.Unmarshal(text, &kept); err != nil {
		return nil, fmt.Errorf("%q: %w", file, err)
	}
	if text, err = json.Marshal(kept); err != nil {
		return nil, err
	}
	return []string{"--config=" + dir}, os.WriteFile(filepath.Join(dir, "config.json"), text, 0o600)
}
