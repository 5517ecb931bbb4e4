package stress

import (
	"encoding/json"
	"math/rand/v2"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/moby/sys/mountinfo"
	"github.com/opencontainers/runtime-spec/specs-go"

	"accelgate/internal/testrig"
)

// checkAfterKill follows a start of gpu:2, beside a holder of gpu0, that may have been killed.
func (s site) checkAfterKill(t *testing.T, bundle *testrig.Bundle, result testrig.Result) {
	t.Helper()
	if result.Code == 0 {
		s.CheckProbe(t, result.Stdout, "gpu1", "gpu2")
	} else if testrig.Verdicts(result.Stdout)[s.Devices[0].Number()] == "open" {
		t.Errorf("it ran with another's device: %s", result)
	}
	if text := testrig.ReadFile(t, bundle.File()); !json.Valid([]byte(text)) {
		t.Fatalf("config.json is %q", text)
	}
	s.way.Delete(t, bundle) // as an engine does; there may be nothing to delete
	// runc itself leaves cgroups, its init and a mount of its own program behind when it is killed.
	testrig.RemoveCgroup(t, bundle.Spec.Linux.CgroupsPath)
	copies, err := mountinfo.GetMounts(mountinfo.PrefixFilter(s.way.Root))
	testrig.Check(t, err)
	for _, mount := range copies {
		testrig.Check(t, syscall.Unmount(mount.Mountpoint, syscall.MNT_DETACH))
	}

	// The engine tries again, on the bundle as it was left.
	retry := s.way.Call(t, "run", "--bundle", bundle.Dir, bundle.ID+"-again")
	s.CheckProbe(t, retry.Must(t), "gpu1", "gpu2")
}

func TestKillAtEachStep(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		defer s.hold(t)()
		kills := testrig.KillAtEachStep(t, func(prefix []string) {
			bundle := s.probing(t, "gpu:2")
			command := s.way.Command("run", "--bundle", bundle.Dir, bundle.ID)
			var sound specs.Hook
			if s.way.Hooked {
				hook := &bundle.Spec.Hooks.Prestart[0] //nolint:staticcheck // Docker still calls prestart
				sound = *hook
				hook.Path, hook.Args = prefix[0], slices.Concat(prefix, []string{hook.Path}, hook.Args[1:])
			} else {
				command = exec.Command(prefix[0], slices.Concat(prefix[1:], command.Args)...)
			}
			bundle.Save(t)
			result := testrig.Finish(t, command)
			if s.way.Hooked {
				bundle.Spec.Hooks.Prestart[0] = sound //nolint:staticcheck // as above
				bundle.Save(t)
			}
			s.checkAfterKill(t, bundle, result)
		})
		t.Log(kills, "kills")
	})
}

func TestKillAtRandomMoments(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		defer s.hold(t)()
		begun := time.Now()
		s.way.Run(t, s.probing(t, "gpu:2")).Must(t)
		whole, random := time.Since(begun), rand.New(rand.NewPCG(1, 1))
		for range rounds() {
			bundle := s.probing(t, "gpu:2")
			bundle.Save(t)
			command := s.way.Command("run", "--bundle", bundle.Dir, bundle.ID)
			command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			process := testrig.Start(t, command)
			time.Sleep(time.Duration(random.Float64() * float64(whole)))
			if !process.Ended() {
				_ = syscall.Kill(-process.Pid(), syscall.SIGKILL) // the hook too; it may have just ended
			}
			s.checkAfterKill(t, bundle, process.Wait())
		}
	})
}
