package cgroup

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

type pinAttributes struct {
	path  *byte
	fd, _ uint32
}

// Repin replaces a pinned device program by the one that is attached to the open cgroup now. crun pins its
// program for systemd, which attaches it again at each reload. The old one would then refuse what Allow has added.
func Repin(dir *os.File, path string) error {
	return withPrograms(dir, func(programs []attached) error {
		if len(programs) != 1 {
			return fmt.Errorf("the cgroup has %d device programs, so the pinned one cannot be told; use accelgate-runtime", len(programs))
		}
		temporary := path + "_accelgate" // the BPF filesystem allows no dot in a name
		name, err := unix.BytePtrFromString(temporary)
		if err != nil {
			return err
		}
		if _, err := bpf(unix.BPF_OBJ_PIN, &pinAttributes{path: name, fd: descriptor(programs[0].fd)}); err != nil {
			return fmt.Errorf("pinning the device program at %q: %w", temporary, err)
		}
		if err := os.Rename(temporary, path); err != nil {
			return errors.Join(err, os.Remove(temporary))
		}
		return nil
	})
}
