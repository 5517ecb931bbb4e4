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

// LoadForExecutor reads the files of the container-executor at a path that has no links. Flags and the environment
// play no part. Each file, state_dir and data_dir must be owned by root and not writable by group or others.
func LoadForExecutor(program string) (*ExecutorFiles, error) { return loadForExecutor(program, false) }

// LoadExecutorPolicy is LoadForExecutor for a call that needs only Config.Executor. It ignores a
// config.toml that cannot have that table, so a typo there does not keep YARN from killing a job.
func LoadExecutorPolicy(program string) (*ExecutorFiles, error) {
	return loadForExecutor(program, true)
}

func loadForExecutor(program string, policyOnly bool) (*ExecutorFiles, error) {
	etc := filepath.Join(filepath.Dir(program), "../etc")
	found := &ExecutorFiles{Config: Default()}
	path, text, err := readFirstPresent(maxFileBytes, etc+"/accelgate/config.toml", DefaultPath)
	// TOML can spell a key only literally or with backslash escapes.
	if err == nil && path != "" && (!policyOnly || strings.Contains(strings.ToLower(text), "executor") || strings.Contains(text, `\`)) {
		found.Config, err = Parse(path, text)
	}
	if err == nil && !policyOnly {
		err = found.Config.checkDirsTrusted()
	}
	if err != nil {
		return nil, err
	}
	if found.Config.Defines("executor") {
		found.PolicyFile = path
		return found, nil
	}
	beside := etc + "/hadoop/container-executor.cfg"
	if found.PolicyFile, text, err = readFirstPresent(maxExecutorCfgBytes, beside, defaultExecutorCfg); err != nil {
		return nil, err
	}
	if found.PolicyFile == "" {
		return nil, fmt.Errorf("the executor has no policy; write %s or %s, or an [executor] table in %s",
			beside, defaultExecutorCfg, DefaultPath)
	}
	cfg, err := ParseExecutorCfg(found.PolicyFile, text)
	if err != nil {
		return nil, err
	}
	found.Config.Executor, found.Warnings = cfg.Executor, cfg.Warnings
	return found, nil
}

// readFirstPresent reads the first file that exists. If that file is not trusted, it fails and does not try the next.
func readFirstPresent(limit int64, paths ...string) (path, text string, err error) {
	for _, path := range paths {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			text, err := textfile.ReadWith(safefs.OpenTrusted, path, limit)
			return path, text, err
		}
	}
	return "", "", nil
}
