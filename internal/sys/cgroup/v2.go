package cgroup

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"accelgate/devices"
)

const denyingName = "accelgate_deny"

// allowV2 widens each attached program, since every one must allow an access.
// With none attached, nothing is refused here.
func allowV2(dir *os.File, nodes []devices.Node) error {
	return withPrograms(dir, func(programs []attached) error {
		for _, old := range programs {
			if err := old.prepend(dir, verdictFor(nodes, allow)); err != nil {
				return err
			}
		}
		return nil
	})
}

// denyV2 keeps one program of ours, since a cgroup holds at most 64.
func denyV2(dir *os.File, nodes []devices.Node) error {
	return withPrograms(dir, func(programs []attached) error {
		for _, old := range programs {
			if old.name == denyingName && old.code != nil {
				return old.prepend(dir, verdictFor(nodes, deny))
			}
		}
		fd, err := load(append(verdictFor(nodes, deny), answer(allow)...), denyingName)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		return attach(dir, fd, unix.BPF_F_ALLOW_MULTI, 0)
	})
}

// withPrograms starts over if systemd, or another call, has swapped a program meanwhile: the
// kernel replaces only one that is still attached. A lock on the directory would let any user stall root.
func withPrograms(dir *os.File, edit func([]attached) error) (err error) {
	const tries = 100
	for range tries {
		var programs []attached
		if programs, err = attachedTo(dir); err == nil {
			err = edit(programs)
		}
		for _, program := range programs {
			unix.Close(program.fd)
		}
		if !errors.Is(err, unix.ENOENT) {
			break
		}
	}
	return err
}

// prepend swaps the program for one that runs start first, and then the old code.
func (old attached) prepend(dir *os.File, start []instruction) error {
	if old.code == nil {
		return errors.New("the kernel hides the runtime's program; use accelgate-runtime, or set net.core.bpf_jit_harden to 1")
	}
	rest, err := reloadable(old.code)
	if err != nil {
		return err
	}
	fd, err := load(append(start, rest...), old.name)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if old.flags&unix.BPF_F_ALLOW_MULTI == 0 {
		return attach(dir, fd, old.flags, 0) // without ALLOW_MULTI, attaching replaces the old program
	}
	if err := attach(dir, fd, old.flags|unix.BPF_F_REPLACE, old.fd); !errors.Is(err, unix.EINVAL) {
		return err
	}
	// Before Linux 5.6 both run for a moment, which allows only what both allow.
	if err := attach(dir, fd, old.flags, 0); err != nil {
		return err
	}
	return detach(dir, old.fd)
}
