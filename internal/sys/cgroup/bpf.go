package cgroup

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These five calls are made directly: an eBPF library's start-up and feature
// probes would cost every container's start more than the calls themselves.
// Each struct is the start of its member of union bpf_attr, on a 64-bit machine.

const (
	maxPrograms      = 64
	instructionBytes = uint32(unsafe.Sizeof(instruction{}))
)

// attached is a device program of a cgroup.
type attached struct {
	fd    int
	name  string
	flags uint32
	code  []instruction // nil where the kernel hides it
}

func bpf[Attributes queryAttributes | idAttributes | infoAttributes | loadAttributes | attachAttributes | pinAttributes](
	command uintptr, attributes *Attributes,
) (int, error) {
	for {
		//nolint:gosec // the type constraint admits only the layouts of union bpf_attr
		fd, _, errno := unix.Syscall(unix.SYS_BPF, command, uintptr(unsafe.Pointer(attributes)), unsafe.Sizeof(*attributes))
		switch errno {
		case 0:
			return int(fd), nil
		case unix.EAGAIN: // a signal interrupted the verifier
		default:
			return -1, errno
		}
	}
}

// descriptor converts an open file descriptor, which is never negative.
func descriptor[FD int | uintptr](fd FD) uint32 { return uint32(fd) }

type queryAttributes struct {
	target, attachType, _, attachFlags uint32
	ids                                *[maxPrograms]uint32
	count                              uint32
	_                                  [9]uint32 // newer kernels write here
}

type idAttributes struct{ id, _, _ uint32 }

// attachedTo returns what it opened also when it fails.
func attachedTo(dir *os.File) ([]attached, error) {
	query := queryAttributes{
		target: descriptor(dir.Fd()), attachType: unix.BPF_CGROUP_DEVICE, ids: new([maxPrograms]uint32), count: maxPrograms,
	}
	if _, err := bpf(unix.BPF_PROG_QUERY, &query); err != nil {
		return nil, fmt.Errorf("listing its programs: %w; this needs root, and a kernel with CONFIG_CGROUP_BPF", err)
	}
	var programs []attached
	for _, id := range query.ids[:query.count] {
		fd, err := bpf(unix.BPF_PROG_GET_FD_BY_ID, &idAttributes{id: id})
		if err != nil {
			return programs, fmt.Errorf("opening program %d: %w", id, err)
		}
		programs = append(programs, attached{fd: fd, flags: query.attachFlags})
		if err := programs[len(programs)-1].read(); err != nil {
			return programs, fmt.Errorf("reading program %d: %w", id, err)
		}
	}
	return programs, nil
}

type programInfo struct {
	_         [5]uint32
	codeBytes uint32
	_         uint64
	code      *instruction
	_         [3]uint64
	name      [unix.BPF_OBJ_NAME_LEN]byte
}

type infoAttributes struct {
	fd, infoBytes uint32
	info          *programInfo
}

func (p *attached) read() error {
	ask := func(info *programInfo) error {
		_, err := bpf(unix.BPF_OBJ_GET_INFO_BY_FD, &infoAttributes{descriptor(p.fd), uint32(unsafe.Sizeof(*info)), info})
		return err
	}
	var sizes programInfo
	err := ask(&sizes)
	if p.name = unix.ByteSliceToString(sizes.name[:]); err != nil || sizes.codeBytes == 0 {
		return err
	}
	code := make([]instruction, sizes.codeBytes/instructionBytes)
	whole := programInfo{codeBytes: sizes.codeBytes, code: &code[0]}
	if err = ask(&whole); err == nil && whole.code != nil {
		p.code = code
	}
	return err
}

type loadAttributes struct {
	programType, count uint32
	code               *instruction
	license            *byte
	_                  [3]uint64
	name               [unix.BPF_OBJ_NAME_LEN]byte
}

func load(code []instruction, name string) (int, error) {
	attributes := loadAttributes{
		programType: unix.BPF_PROG_TYPE_CGROUP_DEVICE, code: &code[0], license: &[]byte("Apache-2.0\x00")[0],
		count: uint32(len(code)), //nolint:gosec // MaxNodes and the kernel bound a program
	}
	copy(attributes.name[:], name)
	fd, err := bpf(unix.BPF_PROG_LOAD, &attributes)
	// Before Linux 5.11, programs count against the limit of locked memory.
	unlimited := unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}
	if errors.Is(err, unix.EPERM) && unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unlimited) == nil {
		fd, err = bpf(unix.BPF_PROG_LOAD, &attributes)
	}
	if err != nil {
		return -1, fmt.Errorf("the kernel refused a device program of %d instructions: %w", len(code), err)
	}
	return fd, nil
}

type attachAttributes struct{ target, program, attachType, flags, replaced uint32 }

func attach(dir *os.File, fd int, flags uint32, replaced int) error {
	attributes := attachAttributes{descriptor(dir.Fd()), descriptor(fd), unix.BPF_CGROUP_DEVICE, flags, descriptor(replaced)}
	if _, err := bpf(unix.BPF_PROG_ATTACH, &attributes); err != nil {
		return fmt.Errorf("attaching a device program: %w", err)
	}
	return nil
}

func detach(dir *os.File, fd int) error {
	attributes := attachAttributes{target: descriptor(dir.Fd()), program: descriptor(fd), attachType: unix.BPF_CGROUP_DEVICE}
	if _, err := bpf(unix.BPF_PROG_DETACH, &attributes); err != nil {
		return fmt.Errorf("detaching the replaced device program: %w", err)
	}
	return nil
}
