package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"time"

	"github.com/opencontainers/cgroups"
	_ "github.com/opencontainers/cgroups/devices" // without it, libcontainer sets no device rules
	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"accelgate/devices"
	"accelgate/internal/sys/tool"
)

const cgroupRoot = "/sys/fs/cgroup"

// build has libcontainer start the pause process. Call stop on the result, even after an error.
func (s *Sandbox) build(plan devices.Plan, timeLimit time.Duration) (pause pauseProcess, err error) {
	self, err := os.Executable()
	if err != nil {
		return pause, err
	}
	// Loading a cgroup's eBPF program raises this limit, and the command must not inherit the raised one.
	var locked unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_MEMLOCK, &locked); err != nil {
		return pause, err
	}
	defer func() { err = errors.Join(err, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &locked)) }()
	logrus.SetOutput(io.Discard) // stderr is the command's; failures come back as errors

	input, liveness, err := os.Pipe()
	if err != nil {
		return pause, err
	}
	defer input.Close()
	pause.liveness = liveness
	process := &libcontainer.Process{
		Args: []string{self, pauseVerb, s.state.Name(), s.Cgroup, timeLimit.String()},
		Env:  tool.Env(), Cwd: "/", Stdin: input, Init: true,
	}
	config := s.config(plan)
	err = onOwnThread(func() error {
		if err := s.arrangeMounts(plan.ProcMounts); err != nil {
			return err
		}
		container, err := libcontainer.Create(scratchOf(s.state.Name()), s.Name, config)
		if err != nil {
			return err
		}
		return container.Run(process)
	})
	if err != nil {
		return pause, err
	}
	pause.process = process
	if pause.pid, err = process.Pid(); err != nil {
		return pause, err
	}
	if err := pause.openDev(); err != nil {
		return pause, err
	}
	return pause, replacePtmx(fmt.Sprintf("/proc/%d/root/dev/ptmx", pause.pid))
}

func (s *Sandbox) config(plan devices.Plan) *configs.Config {
	nodes, rules := deviceTree(plan.Nodes)
	return &configs.Config{
		Rootfs:          s.rootfs(),
		RootPropagation: unix.MS_SLAVE | unix.MS_REC, // so that the automounter keeps working
		NoNewKeyring:    true,
		Namespaces:      configs.Namespaces{{Type: configs.NEWNS}},
		Mounts:          mounts(plan.Mounts),
		Devices:         nodes,
		Cgroups:         &cgroups.Cgroup{Path: "/", Resources: &cgroups.Resources{Devices: rules}},
	}
}

// arrangeMounts gives this thread a mount namespace with the host's files as the root filesystem,
// and with the sandbox's cgroup as the only one. If it saw the host's cgroups, libcontainer would join every
// v1 hierarchy, and on v2 turn on every controller in every cgroup above.
func (s *Sandbox) arrangeMounts(inProc []devices.Mount) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	if err := mount("", "/", "", unix.MS_SLAVE|unix.MS_REC); err != nil {
		return err
	}
	if err := mount("/", s.rootfs(), "", unix.MS_BIND|unix.MS_REC); err != nil {
		return err
	}
	for _, cover := range inProc { // libcontainer refuses these
		if err := mount(cover.Source, s.rootfs()+cover.Destination, "", unix.MS_BIND); err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	if err := unix.Unmount(cgroupRoot, unix.MNT_DETACH); err != nil {
		return &os.PathError{Op: "unmount", Path: cgroupRoot, Err: err}
	}
	top := cgroupRoot
	if !s.v2 {
		top += "/devices"
		if err := mount("tmpfs", cgroupRoot, "tmpfs", 0); err != nil {
			return err
		}
		if err := os.Mkdir(top, 0o755); err != nil {
			return err
		}
	}
	return mount(s.rootfs()+s.Cgroup, top, "", unix.MS_BIND)
}

func mount(source, target, kind string, flags uintptr) error {
	if err := unix.Mount(source, target, kind, flags, ""); err != nil {
		return &os.PathError{Op: "mount", Path: target, Err: err}
	}
	return nil
}

// onOwnThread runs work on a thread that ends with it, so that work may change the thread's namespaces or identity.
func onOwnThread(work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() { // the main thread cannot end; while it is held, the next try gets another
			defer runtime.UnlockOSThread()
			done <- onOwnThread(work)
			return
		}
		done <- work()
	}()
	return <-done
}
