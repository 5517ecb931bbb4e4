package docker

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"accelgate/internal/plan/driverfiles"
	"accelgate/internal/plan/ldcache"
)

// maxListed bounds the names taken from one directory of an image.
const maxListed = 256

// sampleName names a container that is never started, and is only read from.
func sampleName(container string) string { return container + "-sample" }

// sampleImage returns the image's environment, and copies to root what the files that the loader's configuration depends on.
// Docker shows an image's files only through a container, and fixes a container's mounts when it makes it.
func (l *launch) sampleImage(config []string, root string) (env []string, err error) {
	sample := sampleName(l.container)
	if err := l.docker.remove(sample); err != nil {
		return nil, err
	}
	if _, err := l.docker.output(slices.Concat(config, []string{"create", "--name=" + sample, "--net=none", l.command["image"], "true"})...); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, l.docker.remove(sample)) }()
	listed, err := l.docker.query("inspect", "--type=container", "--format={{json .Config.Env}}", sample)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal([]byte(listed), &env); err != nil {
		return nil, fmt.Errorf("the image's environment: %w", err)
	}
	for _, path := range driverfiles.Consulted() {
		if err := l.docker.copyOut(sample, path, filepath.Join(root, path)); err != nil {
			return nil, fmt.Errorf("the image's %s: %w", path, err)
		}
	}
	return env, nil
}

// copyOut copies a file, or the names in a directory. It unpacks the archive itself,
// so that no link, device or mode of the image's reaches the host.
func (c client) copyOut(container, path, to string) error {
	command := c.command("cp", "--follow-link", container+":"+path, "-")
	archive, err := command.StdoutPipe()
	if err != nil {
		return err
	}
	if err := command.Start(); err != nil {
		return err
	}
	err = unpackEntry(tar.NewReader(archive), to)
	_ = archive.Close()
	_ = command.Wait() // it fails, having printed nothing, for a path that the image lacks
	return err
}

func unpackEntry(archive *tar.Reader, to string) error {
	top, err := archive.Next()
	if errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	switch top.Typeflag {
	case tar.TypeReg:
		content, err := io.ReadAll(io.LimitReader(archive, ldcache.MaxSize+1))
		if err != nil {
			return err
		}
		return errors.Join(os.MkdirAll(filepath.Dir(to), 0o755), os.WriteFile(to, content, 0o644))
	case tar.TypeDir:
		return unpackNames(archive, top.Name, to)
	}
	return nil
}

func unpackNames(archive *tar.Reader, dir, to string) error {
	if err := os.MkdirAll(to, 0o755); err != nil {
		return err
	}
	for range maxListed {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if name := strings.TrimPrefix(entry.Name, dir); filepath.IsLocal(name) && name != "." && !strings.Contains(name, "/") {
			if err := os.WriteFile(filepath.Join(to, name), nil, 0o644); err != nil {
				return err
			}
		}
	}
	return nil
}
