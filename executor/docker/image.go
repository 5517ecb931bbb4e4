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

	"accelgate/internal/plan/ldcache"
)

const (
	// maxListed bounds the names taken from one directory of an image.
	maxListed     = 256
	keptAtEachEnd = 256 << 10
)

// sampleName names a container that is never started, and is only read from.
func sampleName(container string) string { return container + "-sample" }

// imageConfig is the part of an image's configuration that a launch needs.
type imageConfig struct {
	Env, Entrypoint, Cmd []string
	Volumes              map[string]struct{}
}

// imageConfig pulls the image if the node lacks it.
func (l *launch) imageConfig() (config imageConfig, err error) {
	inspect := func() (string, error) {
		return l.docker.output("image", "inspect", "--format={{json .Config}}", l.command["image"])
	}
	text, err := inspect()
	if err != nil {
		// docker pull would also replace an image that is there; creating a container pulls only one that is missing.
		if err = l.sampleImage(nil, ""); err == nil {
			text, err = l.docker.retry(inspect)
		}
	}
	if err != nil {
		return config, err
	}
	if err := json.Unmarshal([]byte(text), &config); err != nil {
		return config, fmt.Errorf("the image's configuration: %w", err)
	}
	return config, nil
}

// sampleImage copies the image's files at the paths to the same paths below root. It needs a container of its own,
// because Docker shows an image's files only through a container, and a container's mounts cannot change later.
func (l *launch) sampleImage(paths []string, root string) (err error) {
	sample, docker := sampleName(l.container), l.docker.within(storageTimeout)
	if err := docker.remove(sample); err != nil {
		return err
	}
	create := slices.Concat(l.credentials, []string{"create", "--name=" + sample, "--net=none", l.command["image"], "true"})
	if _, err := docker.within(pullTimeout).output(create...); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, docker.remove(sample)) }()
	for _, path := range paths {
		if err := l.docker.copyOut(sample, path, filepath.Join(root, path)); err != nil {
			return fmt.Errorf("the image's %s: %w", path, err)
		}
	}
	return nil
}

// copyOut copies a file, or the names in a directory. It unpacks the archive itself,
// so that no link, device or mode of the image's reaches the host.
func (c client) copyOut(container, path, to string) error {
	ctx, cancel := c.context()
	defer cancel()
	command := c.command(ctx, "cp", "--follow-link", container+":"+path, "-")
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
	return errors.Join(err, ctx.Err())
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
	copied := false
	for range maxListed {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if name := strings.TrimPrefix(entry.Name, dir); filepath.IsLocal(name) && name != "." && !strings.Contains(name, "/") {
			size := int64(0)
			if entry.Typeflag == tar.TypeReg && strings.HasPrefix(name, "libcuda.so.") && !copied {
				size, copied = entry.Size, true
			}
			if err := copyEnds(archive, size, filepath.Join(to, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// copyEnds copies the start and the end of a file, and leaves a hole between them. That is where a library has
// its headers and its notes, and the whole of libcuda would not fit the job's tmpfs.
func copyEnds(source io.Reader, size int64, to string) error {
	file, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return err
	}
	head := min(size, keptAtEachEnd)
	hole := max(size-head-keptAtEachEnd, 0)
	if _, err = io.CopyN(file, source, head); err == nil {
		_, err = io.CopyN(io.Discard, source, hole)
	}
	if err == nil {
		_, err = io.CopyN(io.NewOffsetWriter(file, head+hole), source, size-head-hole)
	}
	return errors.Join(err, file.Close())
}
