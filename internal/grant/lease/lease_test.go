package lease

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/sys/cgroup"
	"accelgate/internal/sys/proc"
	"accelgate/internal/testrig"
)

func newConfig(t *testing.T) *config.Config {
	cfg, dir := config.Default(), testrig.Dir(t)
	cfg.StateDir, cfg.DataDir = dir+"/state", dir+"/data"
	return cfg
}

func gpus(indices ...int) []devices.Device {
	var list []devices.Device
	for _, i := range indices {
		list = append(list, devices.Device{Kind: devices.GPU, Index: i, ID: fmt.Sprint("GPU-", i),
			Nodes: []devices.Node{{Path: fmt.Sprint("/dev/gpu", i)}}})
	}
	return list
}

// share enters a shared lease, with none of the checks that package grant makes first.
func share(cfg *config.Config, holder Holder, held []devices.Device) error {
	return Update(cfg, func(ledger *Ledger) error {
		lease, err := ledger.Begin(holder, devices.Names(held))
		if err == nil {
			ledger.End(holder.Key)
			err = ledger.Grant(lease, nil, held)
		}
		return err
	})
}

func self(key string) Holder { return Holder{Key: key, Container: key, Pid: os.Getpid()} }

func sleeper(t *testing.T) *testrig.Process { return testrig.Start(t, exec.Command("sleep", "1000")) }

// wantLive takes each lease as "KEY:DEVICES".
func wantLive(t *testing.T, cfg *config.Config, want ...string) {
	t.Helper()
	ledger, err := Read(cfg)
	testrig.Check(t, err)
	var got []string
	for _, lease := range ledger.Live() {
		got = append(got, lease.Key+":"+strings.Join(lease.Names(), ","))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the live leases are %q, want %q", got, want)
	}
}

// forge edits the ledger and keeps its checksum right.
func forge(t *testing.T, cfg *config.Config, edit func(*Ledger)) {
	t.Helper()
	ledger, err := Read(cfg)
	testrig.Check(t, err)
	edit(ledger)
	for _, lease := range ledger.held {
		lease.line = ""
	}
	testrig.Check(t, os.WriteFile(Path(cfg), ledger.encode(), 0o644))
}

func auditLog(t *testing.T, path string) (events []event) {
	t.Helper()
	for line := range strings.Lines(testrig.ReadFile(t, path)) {
		var one event
		testrig.Check(t, json.Unmarshal([]byte(line), &one))
		events = append(events, one)
	}
	return events
}

func TestALeaseEndsWithItsProcessEvenUnreaped(t *testing.T) {
	cfg, child := newConfig(t), exec.Command("sleep", "1000")
	testrig.Check(t, child.Start())
	testrig.Check(t, share(cfg, Holder{Key: "a", Pid: child.Process.Pid}, gpus(0)))
	testrig.Check(t, Release(cfg, "a"))
	wantLive(t, cfg, "a:gpu=0")

	testrig.Check(t, child.Process.Kill())
	testrig.Eventually(t, "a zombie", func() bool {
		process, err := proc.ReadStat(child.Process.Pid)
		return err == nil && process.State == 'Z'
	})
	wantLive(t, cfg)
	_ = child.Wait()
	if err := Move(cfg, "a", os.Getpid(), ""); err == nil {
		t.Error("an ended lease was moved to a live process")
	}
	testrig.Check(t, Release(cfg, "a"))
	if _, err := os.Stat(Path(cfg)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an empty ledger is left: %v", err)
	}
}

func TestAReusedPidRevivesNothing(t *testing.T) {
	cfg := newConfig(t)
	testrig.Check(t, share(cfg, self("a"), gpus(0)))
	forge(t, cfg, func(l *Ledger) { l.held[0].started-- })
	wantLive(t, cfg)
}

func TestARebootEndsEveryLease(t *testing.T) {
	cfg := newConfig(t)
	testrig.Check(t, share(cfg, self("a"), gpus(0)))
	forge(t, cfg, func(l *Ledger) { l.origin = origin{"an earlier boot", "pid:[1]"} })
	wantLive(t, cfg)
	testrig.Check(t, share(cfg, self("b"), gpus(0)))
	wantLive(t, cfg, "b:gpu=0")
}

func TestAnUnreadableLedgerWithNoJournalRefusesAndStaysAsItIs(t *testing.T) {
	for cause, spoil := range map[string]func(*config.Config){
		"no valid header":       func(cfg *config.Config) { testrig.WriteFile(t, Path(cfg), "", 0o644) },
		`format version "2"`:    func(cfg *config.Config) { testrig.WriteFile(t, Path(cfg), magic+"\t2\tnew\n", 0o644) },
		"checksum":              func(cfg *config.Config) { testrig.Check(t, os.Truncate(Path(cfg), 60)) },
		"another pid namespace": func(cfg *config.Config) { forge(t, cfg, func(l *Ledger) { l.origin.pidNamespace = "pid:[1]" }) },
	} {
		cfg := newConfig(t)
		testrig.Check(t, share(cfg, self("a"), gpus(0)))
		testrig.Check(t, os.Remove(JournalPath(cfg)))
		spoil(cfg)
		before := testrig.ReadFile(t, Path(cfg))
		err := share(cfg, self("b"), gpus(1))
		if err == nil || !strings.Contains(err.Error(), cause) || !strings.HasSuffix(err.Error(), "remove "+Path(cfg)) {
			t.Errorf("got %v, want %q and the fix", err, cause)
		}
		if testrig.ReadFile(t, Path(cfg)) != before {
			t.Errorf("%s: the ledger was changed", cause)
		}
	}
}

func TestTiedToKnowsTheHoldersProcess(t *testing.T) {
	cfg := newConfig(t)
	testrig.Check(t, share(cfg, self("a"), gpus(1, 2)))
	for pid, want := range map[int]bool{os.Getpid(): true, os.Getppid(): false} {
		if lease, err := TiedTo(cfg, "a", pid); (lease != nil) != want || err != nil {
			t.Errorf("for pid %d: %v, %v", pid, lease, err)
		}
	}
}

func TestAStoppingMarkExpires(t *testing.T) {
	cfg, holder := newConfig(t), self("a")
	holder.Alias = "id"
	testrig.Check(t, share(cfg, holder, gpus(0)))
	stopping := func() bool {
		ledger, err := Read(cfg)
		testrig.Check(t, err)
		return ledger.Live()[0].Stopping()
	}
	before := stopping()
	testrig.Check(t, MarkStopping(cfg, "id"))
	marked := stopping()
	forge(t, cfg, func(l *Ledger) { l.held[0].signaled -= stoppingLasts })
	if later := stopping(); before || !marked || later {
		t.Errorf("stopping is %v at first, %v once marked and %v later", before, marked, later)
	}
}

func TestDeadLeasesDoNotPileUp(t *testing.T) {
	cfg, child := newConfig(t), sleeper(t)
	for i := range 30 {
		testrig.Check(t, share(cfg, Holder{Key: fmt.Sprint(i), Pid: child.Pid()}, gpus(0)))
	}
	child.Stop(syscall.SIGKILL)
	for i := range 10 {
		testrig.Check(t, share(cfg, self(fmt.Sprint("live", i)), gpus(1)))
	}
	if ledger, err := Read(cfg); err != nil || len(ledger.held) != 10 {
		t.Errorf("want the 10 live leases alone: %v\n%s", err, testrig.ReadFile(t, Path(cfg)))
	}
}

func TestTheAuditLogIsBoundedAndPlain(t *testing.T) {
	cfg, cause := newConfig(t), errors.New(strings.Repeat("<", 5000)) // six bytes each in JSON
	holder := Holder{Key: "a", Pid: os.Getpid(), Container: "a\x1b[2J\u009b\nb", Command: strings.Repeat("x", 1<<20)}
	for range 3 * maxAuditBytes / (12 * maxAuditText) {
		if err := Refused(cfg, holder, cause.Error(), cause); !errors.Is(err, cause) {
			t.Fatal(err)
		}
		testrig.Check(t, Update(cfg, func(ledger *Ledger) error {
			lease, err := ledger.Begin(holder, cause.Error())
			ledger.End(holder.Key)
			return errors.Join(err, ledger.Grant(lease, nil, gpus(0)))
		}))
	}
	for _, name := range []string{"/audit.log", "/audit.log.1", "/refusals.log", "/refusals.log.1"} {
		if size := len(testrig.ReadFile(t, cfg.StateDir+name)); size > maxAuditBytes {
			t.Errorf("%s has %d bytes", name, size)
		}
		if first := auditLog(t, cfg.StateDir+name)[0]; first.Container != `a\x1b[2J\u009b\nb` || len(first.Command) != maxLabel {
			t.Errorf("%s begins with %+v", name, first)
		}
	}
	if files, _ := os.ReadDir(cfg.StateDir); len(files) != 7 {
		t.Errorf("want four logs, the ledger, its lock and its transactions, not %v", files)
	}
}

func TestOthersCanReadAllButTheLockWhateverTheUmask(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	cfg := newConfig(t)
	testrig.Check(t, share(cfg, self("a"), gpus(0)))
	testrig.Check(t, DrainDevices(cfg, gpus(0), "", ""))
	for path, want := range map[string]fs.FileMode{
		cfg.StateDir: 0o755, cfg.DataDir: 0o755, Path(cfg): 0o644, drainsPath(cfg): 0o644,
		Path(cfg) + ".lock": 0o600, Path(cfg) + ".tmp": 0o700,
	} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: %v, %v; want mode %o", path, info, err, want)
		}
	}
}

func TestADrainFollowsTheDevice(t *testing.T) {
	gpu := func(index int, id, pci string) devices.Device {
		return devices.Device{Kind: devices.GPU, Index: index, ID: id, PCI: pci}
	}
	for name, c := range map[string]struct {
		then, now devices.Device
		want      bool
	}{
		"moved":                       {gpu(0, "A", "p0"), gpu(1, "A", "p1"), true},
		"replaced":                    {gpu(0, "A", "p0"), gpu(0, "B", "p0"), false},
		"no longer reports its id":    {gpu(0, "A", "p0"), gpu(0, "p0", "p0"), true},
		"reports its id again":        {gpu(0, "", "p0"), gpu(0, "A", "p0"), true},
		"another device at its index": {gpu(0, "", "p0"), gpu(0, "A", "p1"), false},
		"has only an index":           {gpu(0, "", ""), gpu(0, "", ""), true},
	} {
		cfg := newConfig(t)
		testrig.Check(t, DrainDevices(cfg, []devices.Device{c.then}, "", ""))
		drains, err := Drains(cfg)
		if _, drained := drains.Of(c.now); err != nil || drained != c.want {
			t.Errorf("%s: drained is %v, %v", name, drained, err)
		}
	}
}

func TestACgroupKeepsALeaseAndItsNamesakeDoesNot(t *testing.T) {
	testrig.EachMode(t, func(t *testing.T) {
		cfg := newConfig(t)
		group, _ := cgroup.At(testrig.Cgroup(t))
		join := func(dir string) *testrig.Process {
			member := sleeper(t)
			testrig.Check(t, os.MkdirAll(dir, 0o755))
			testrig.Check(t, os.WriteFile(dir+"/cgroup.procs", fmt.Append(nil, member.Pid()), 0))
			return member
		}
		// As the wrapper does: the directory does not exist yet.
		start := func(key, dir string) *testrig.Process {
			wrapper := sleeper(t)
			testrig.Check(t, share(cfg, Holder{Key: key, Pid: wrapper.Pid(), Cgroup: dir}, gpus(0)))
			member := join(dir + "/below")
			wrapper.Stop(syscall.SIGKILL)
			wantLive(t, cfg, key+":gpu=0")
			return member
		}

		start("swept", group.Dir+"/a").Stop(syscall.SIGKILL)
		wantLive(t, cfg)
		testrig.Check(t, Sweep(cfg, "another", group.Dir+"/a"))
		join(group.Dir + "/a")
		wantLive(t, cfg)

		member := start("pinned", group.Dir+"/b")
		testrig.Check(t, Sweep(cfg, "pinned", ""))
		wantLive(t, cfg, "pinned:gpu=0")
		member.Stop(syscall.SIGKILL)
		testrig.Check(t, errors.Join(os.Remove(group.Dir+"/b/below"), os.Remove(group.Dir+"/b")))
		join(group.Dir + "/b")
		wantLive(t, cfg)

		// As the hook does: the newcomer is in the old directory before it asks.
		start("followed", group.Dir+"/c").Stop(syscall.SIGKILL)
		testrig.Check(t, share(cfg, Holder{Key: "new", Pid: join(group.Dir + "/c").Pid(), Cgroup: group.Dir + "/c"}, gpus(1)))
		wantLive(t, cfg, "new:gpu=1")
	})
}

func TestAFullDiskLosesNothing(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		cfg := newConfig(t)
		testrig.Check(t, os.Mkdir(cfg.StateDir, 0o755))
		testrig.Tmpfs(t, cfg.StateDir, 1<<20)
		cfg.DataDir = cfg.StateDir
		testrig.Check(t, share(cfg, self("a"), gpus(0)))
		testrig.Check(t, DrainDevices(cfg, gpus(2), "", ""))
		free := testrig.FillDisk(t, cfg.StateDir)
		refusal := Refused(cfg, self("b"), "gpu=1", share(cfg, self("b"), gpus(1))) // as pipeline.Admit does
		for _, err := range []error{refusal, DrainDevices(cfg, gpus(3), "", "")} {
			if !errors.Is(err, syscall.ENOSPC) {
				t.Errorf("got %v, want a full disk", err)
			}
		}
		wantLive(t, cfg, "a:gpu=0")
		if drains, err := Drains(cfg); err != nil || len(drains) != 1 {
			t.Errorf("the drains are %v, %v", drains, err)
		}
		free()
		testrig.Check(t, share(cfg, self("c"), gpus(1)))
		var got []string
		for _, line := range auditLog(t, cfg.StateDir+"/audit.log") {
			got = append(got, line.Event+" "+line.Container)
		}
		if want := []string{"grant a", "drain ", "refusal b", "grant c"}; !slices.Equal(got, want) {
			t.Errorf("the log has %q, want %q", got, want)
		}
	})
}
