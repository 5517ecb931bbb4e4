package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"accelgate/internal/sys/safefs"
	"accelgate/internal/text/textfile"
)

const defaultExecutorCfg = "/etc/hadoop/conf/container-executor.cfg"

// ExecutorFiles is what a container-executor reads.
type ExecutorFiles struct {
	// Config has the policy in force as its Executor, from whichever file.
	Config *Config
	// PolicyFile is the config.toml or container-executor.cfg that gave the policy.
	PolicyFile string
	Warnings   []ExecutorWarning
}

// LoadForExecutor finds the files of the container-executor at a real path.
// Neither flags nor the environment have a say, and each file must be root's alone.
func LoadForExecutor(program string) (*ExecutorFiles, error) { return findForExecutor(program, Load) }

// LoadExecutorPolicy is LoadForExecutor for a call that needs only Config.Executor.
// It is quicker, since it does not parse a config.toml that cannot have that table.
func LoadExecutorPolicy(program string) (*ExecutorFiles, error) {
	return findForExecutor(program, func(path string) (*Config, error) {
		text, err := textfile.Read(path, maxFileBytes)
		if err != nil {
			return nil, err
		}
		if !strings.Contains(strings.ToLower(text), "executor") && !strings.Contains(text, `\`) { // a key may be escaped
			return Default(), nil
		}
		return Parse(path, text)
	})
}

func findForExecutor(program string, load func(path string) (*Config, error)) (*ExecutorFiles, error) {
	etc := filepath.Join(filepath.Dir(program), "../etc")
	found := &ExecutorFiles{Config: Default()}
	path, err := firstPresent(etc+"/accelgate/config.toml", DefaultPath)
	if err == nil && path != "" {
		found.Config, err = load(path)
	}
	if err != nil {
		return nil, err
	}
	if found.Config.Defines("executor") {
		found.PolicyFile = path
		return found, nil
	}
	beside := etc + "/hadoop/container-executor.cfg"
	if found.PolicyFile, err = firstPresent(beside, defaultExecutorCfg); err != nil {
		return nil, err
	}
	if found.PolicyFile == "" {
		return nil, fmt.Errorf("the executor has no policy; write %s or %s, or an [executor] table in %s", beside, defaultExecutorCfg, DefaultPath)
	}
	cfg, err := ReadExecutorCfg(found.PolicyFile)
	if err != nil {
		return nil, err
	}
	found.Config.Executor, found.Warnings = cfg.Executor, cfg.Warnings
	return found, nil
}

// firstPresent refuses a file that is there but not root's alone; it does not go on to the next.
func firstPresent(paths ...string) (string, error) {
	for _, path := range paths {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return path, safefs.CheckTrusted(path)
		}
	}
	return "", nil
}
