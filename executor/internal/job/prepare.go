package job

import (
	"os"
	"path/filepath"

	"accelgate/executor/internal/exit"
	"accelgate/internal/sys/safefs"
)

// ScriptName is the launch script's name in the work directory.
const ScriptName = "launch_container.sh"

// jobFile is a file that is copied from the NodeManager's private directory to the job.
type jobFile struct {
	from    string
	name    string
	mode    uint32
	failure exit.Code
	source  *os.File
}

// Prepare makes the job's directories and copies its script, tokens and stores to the work directory.
// A job that runs in an image also gets the directories that the NodeManager asks to mount.
// It returns the container's log directory on the first good disk.
func (j *Job) Prepare(n *Node, inImage bool) (logDir string, err error) {
	files := []jobFile{
		{from: j.Script, name: ScriptName, mode: 0o700, failure: exit.ScriptCopy},
		{from: j.Tokens, name: "container_tokens", mode: 0o600, failure: exit.TokensCopy},
	}
	if j.Keystore != "" {
		files = append(files,
			jobFile{from: j.Keystore, name: "yarn_provided.keystore", mode: 0o600, failure: exit.KeystoreCopy},
			jobFile{from: j.Truststore, name: "yarn_provided.truststore", mode: 0o600, failure: exit.TruststoreCopy})
	}
	for i := range files {
		if files[i].source, err = n.Open(files[i].from); err != nil {
			return "", exit.BadLocalDirs.Wrap(err)
		}
		defer files[i].source.Close()
	}
	h, err := j.handOverDirs(n)
	if err != nil {
		return "", err
	}
	defer h.close()
	err = j.RunAs.As(func() error {
		if err := j.makeLocalDirs(h, inImage, n.Policy.Features.Sysfs); err != nil {
			return err
		}
		if logDir, err = makeOnEach(h.logs, sharedMode, j.Container); err != nil {
			return exit.LogDirs.Wrap(err)
		}
		return j.fillWorkDir(files, inImage)
	})
	return logDir, err
}

func (j *Job) makeLocalDirs(h *userDirs, inImage, sysfs bool) error {
	_, err := makeOnEach(h.users, sharedMode, "appcache", j.App, j.Container)
	if err == nil && (inImage || sysfs) {
		_, err = makeOnEach(h.users, cacheMode, "appcache", j.App, j.Container, "sysfs")
	}
	if err == nil && inImage {
		_, err = makeOnEach(h.users, cacheMode, "filecache")
	}
	return exit.WorkDirs.Wrap(err)
}

func (j *Job) fillWorkDir(files []jobFile, inImage bool) error {
	work, err := safefs.MakeDirs(j.WorkDir, sharedMode)
	if err != nil {
		return exit.WorkDirs.Wrap(err)
	}
	defer work.Close()
	scratch := []string{"tmp"}
	if inImage {
		scratch = append(scratch, "private_slash_tmp", "private_var_slash_tmp")
	}
	for _, name := range scratch {
		if _, err := makeOnEach([]*safefs.Dir{work}, sharedMode, name); err != nil {
			return exit.TmpDirs.Wrap(err)
		}
	}
	for _, file := range files {
		if err := work.Put(file.name, file.mode, file.source); err != nil {
			return file.failure.Wrap(err)
		}
	}
	return nil
}

// PrepareLocalizer makes the application's directories, and copies the tokens into the first, which it returns.
func (j *Job) PrepareLocalizer(n *Node) (appDir string, err error) {
	tokens, err := n.Open(j.Tokens)
	if err != nil {
		return "", err
	}
	defer tokens.Close()
	h, err := j.handOverDirs(n)
	if err != nil {
		return "", err
	}
	defer h.close()
	err = j.RunAs.As(func() error {
		if _, err := makeOnEach(h.logs, sharedMode, j.Container); err != nil {
			return exit.LogDirs.Wrap(err)
		}
		if appDir, err = makeOnEach(h.users, sharedMode, "appcache", j.App); err != nil {
			return exit.WorkDirs.Wrap(err)
		}
		app, err := safefs.OpenDir(appDir)
		if err != nil {
			return exit.WorkDirs.Wrap(err)
		}
		defer app.Close()
		return exit.TokensCopy.Wrap(app.Put(filepath.Base(j.Tokens), 0o600, tokens))
	})
	return appDir, err
}
