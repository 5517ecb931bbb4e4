package stress

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"accelgate/internal/testrig"
)

var long = flag.Bool("long", false, "run 1,000 rounds, and under each cgroup mode")

func rounds() int {
	if *long {
		return 1000
	}
	return 24
}

// site is a host with gpu0, gpu1 and gpu2, and one integration.
type site struct {
	*testrig.Host
	way    testrig.Integration
	rootfs string
}

// eachSite runs body through each integration, and then checks that nothing is left on the host.
func eachSite(t *testing.T, body func(t *testing.T, s site)) {
	modes := []testrig.Mode{testrig.V2}
	if *long {
		modes = append(modes, testrig.V1)
	}
	for _, mode := range modes {
		for _, name := range []string{"hook", "wrapper"} {
			t.Run(string(mode)+"-"+name, func(t *testing.T) {
				testrig.Isolated(t, mode, func(t *testing.T) {
					s := site{Host: testrig.NewHost(t, 3, 0), rootfs: testrig.Busybox(t)}
					if s.way = s.ByWrapper(t); name == "hook" {
						s.way = s.ByHook(t, "runc")
					}
					testrig.Tmpfs(t, s.StateDir, 16<<20)
					s.Accelgate(t, "refresh").Must(t)
					mounts := testrig.ReadFile(t, "/proc/self/mountinfo")
					body(t, s)
					s.checkAllFree(t)
					if after := testrig.ReadFile(t, "/proc/self/mountinfo"); after != mounts {
						t.Errorf("the mounts changed from:\n%s\nto:\n%s", mounts, after)
					}
				})
			})
		}
	}
}

func (s site) probing(t *testing.T, request string) *testrig.Bundle {
	return s.way.Bundle(t, s.rootfs, request, s.Probe()...)
}

// checkAllFree proves that no device leaked, by taking them all.
func (s site) checkAllFree(t *testing.T) {
	t.Helper()
	s.CheckNoLeases(t)
	s.CheckProbe(t, s.way.Run(t, s.probing(t, "gpu:3")).Must(t), "gpu0", "gpu1", "gpu2")
}

// hold leaves a container running that has gpu0 to itself.
func (s site) hold(t *testing.T) (release func()) {
	holder := s.way.Bundle(t, s.rootfs, "gpu:1+among=0", "sleep", "7200")
	s.way.Start(t, holder).Must(t)
	return func() {
		t.Helper()
		s.CheckProbe(t, s.way.Exec(t, holder, s.Probe()...).Must(t), "gpu0")
		if leases := s.Leases(t); len(leases) != 1 || leases[0].Container != holder.ID {
			t.Errorf("want the lease of %s alone, got %+v", holder.ID, leases)
		}
		s.way.Delete(t, holder).Must(t)
	}
}

// devicePrograms lists the eBPF programs on a container's cgroup; under v1 there are none.
func devicePrograms(t *testing.T, bundle *testrig.Bundle) (ids []ebpf.ProgramID) {
	if testrig.CurrentMode() != testrig.V2 {
		return nil
	}
	dir, err := os.Open("/sys/fs/cgroup" + bundle.Spec.Linux.CgroupsPath)
	if err != nil {
		t.Error(err)
		return nil
	}
	defer dir.Close()
	attached, err := link.QueryPrograms(link.QueryOptions{Target: int(dir.Fd()), Attach: ebpf.AttachCGroupDevice})
	if err != nil || len(attached.Programs) != 1 {
		t.Errorf("want one device program, got %+v, %v", attached, err)
		return nil
	}
	return []ebpf.ProgramID{attached.Programs[0].ID}
}

func TestManyStartsLeakNothing(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		const workers = 3
		programs := make([][]ebpf.ProgramID, workers)
		var running sync.WaitGroup
		for worker := range workers {
			bundle := s.way.Bundle(t, s.rootfs, fmt.Sprint("gpu=", worker), "sleep", "600")
			running.Go(func() {
				for round := worker; round < rounds() && !t.Failed(); round += workers {
					if started := s.way.Start(t, bundle); started.Code != 0 {
						t.Error(started)
						return
					}
					output := s.way.Exec(t, bundle, "sh", "-c", strings.Join(s.Probe(), " ")+"; echo descriptors: $(ls /proc/1/fd)").Stdout
					s.CheckProbe(t, output, fmt.Sprint("gpu", worker))
					testrig.CheckVerdicts(t, output, map[string]string{"descriptors": "0 1 2"})
					programs[worker] = append(programs[worker], devicePrograms(t, bundle)...)
					if deleted := s.way.Delete(t, bundle); deleted.Code != 0 || len(testrig.CgroupDirs(bundle.Spec.Linux.CgroupsPath)) > 0 {
						t.Errorf("a cgroup is left: %s", deleted)
					}
				}
			})
		}
		running.Wait()
		for _, ids := range programs {
			for _, id := range ids {
				testrig.Eventually(t, fmt.Sprint("the kernel to free eBPF program ", id), func() bool {
					program, err := ebpf.NewProgramFromID(id)
					if err == nil {
						testrig.Check(t, program.Close())
					}
					return errors.Is(err, os.ErrNotExist)
				})
			}
		}
		if files, _ := filepath.Glob(s.StateDir + "/*"); len(files) > 10 {
			t.Errorf("state_dir grows with the starts: %q", files)
		}
	})
}
