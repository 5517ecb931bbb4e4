package lease

import (
	"os"
	"slices"
	"strings"
	"testing"

	"accelgate/config"
	"accelgate/internal/testrig"
)

func keysOf(t *testing.T, cfg *config.Config) (keys []string) {
	t.Helper()
	ledger, err := Read(cfg)
	testrig.Check(t, err)
	for _, lease := range ledger.Live() {
		keys = append(keys, lease.Key+":"+strings.Join(lease.Names(), ","))
	}
	return keys
}

func TestALostOrDamagedLedgerIsRebuilt(t *testing.T) {
	for name, spoil := range map[string]func(*config.Config) error{
		"removed":           func(cfg *config.Config) error { return os.Remove(Path(cfg)) },
		"state_dir removed": func(cfg *config.Config) error { return os.RemoveAll(cfg.StateDir) },
		"emptied":           func(cfg *config.Config) error { return os.Truncate(Path(cfg), 0) },
		"cut":               func(cfg *config.Config) error { return os.Truncate(Path(cfg), 90) },
	} {
		t.Run(name, func(t *testing.T) {
			cfg := newConfig(t)
			testrig.Check(t, share(cfg, self("a"), gpus(0)))
			testrig.Check(t, share(cfg, Holder{Key: "released", Lasting: true}, gpus(1)))
			testrig.Check(t, share(cfg, Holder{Key: "hold", Lasting: true}, gpus(2)))
			testrig.Check(t, Drop(cfg, "released", nil))
			testrig.Check(t, spoil(cfg))
			if got := keysOf(t, cfg); !slices.Equal(got, []string{"a:gpu=0", "hold:gpu=2"}) {
				t.Errorf("the rebuilt ledger has %q", got)
			}
			testrig.Check(t, Drop(cfg, "hold", nil))
			testrig.Check(t, Release(cfg, "a"))
			if _, err := os.Stat(Path(cfg)); err == nil || len(keysOf(t, cfg)) > 0 {
				t.Errorf("after the last release the ledger has %q, and stat says %v", keysOf(t, cfg), err)
			}
		})
	}
}

func TestALiveLeaseSurvivesTheJournalsRotation(t *testing.T) {
	cfg := newConfig(t)
	testrig.Check(t, share(cfg, self("old"), gpus(0)))
	for range 2 {
		testrig.Check(t, os.Truncate(JournalPath(cfg), maxJournalBytes+1))
		testrig.Check(t, share(cfg, self("new"), gpus(1)))
	}
	testrig.Check(t, os.Remove(Path(cfg)))
	if got := keysOf(t, cfg); !slices.Equal(got, []string{"old:gpu=0", "new:gpu=1"}) {
		t.Errorf("the rebuilt ledger has %q", got)
	}
	if info, err := os.Stat(JournalPath(cfg)); err != nil || info.Size() > 4<<10 {
		t.Errorf("the journal was not rotated: %v, %v", info, err)
	}
}

func TestAJournalThatCannotBeWrittenRevivesNothing(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		cfg := newConfig(t)
		testrig.Tmpfs(t, cfg.DataDir, 1<<20)
		// The long key leaves no room in the file's last page.
		hold := Holder{Key: strings.Repeat("k", 3000), Lasting: true}
		testrig.Check(t, share(cfg, hold, gpus(0)))
		testrig.FillDisk(t, cfg.DataDir)
		testrig.Check(t, Drop(cfg, hold.Key, nil))
		if got := keysOf(t, cfg); len(got) > 0 {
			t.Errorf("a released hold came back: %.40q", got)
		}
	})
}

func TestTheJournalHasNoCommandAndNoToken(t *testing.T) {
	cfg, holder := newConfig(t), self("a")
	holder.Command, holder.Token = "train --password hunter2", "SECRETTOKEN"
	testrig.Check(t, share(cfg, holder, gpus(0)))
	journal, ledger := testrig.ReadFile(t, JournalPath(cfg)), testrig.ReadFile(t, Path(cfg))
	if strings.Contains(journal, "hunter2") || strings.Contains(journal+ledger+testrig.ReadFile(t, auditPath(cfg)), holder.Token) {
		t.Errorf("the journal is %q, and the ledger %q", journal, ledger)
	}
}

func TestACrashEndsALeaseAtTheLastLineOfItsBoot(t *testing.T) {
	cfg := newConfig(t)
	testrig.Check(t, share(cfg, self("cut off"), gpus(0)))
	testrig.Check(t, share(cfg, self("ended"), gpus(1)))
	testrig.Check(t, Release(cfg, "ended"))
	here, err := currentOrigin()
	testrig.Check(t, err)
	testrig.WriteFile(t, JournalPath(cfg), strings.ReplaceAll(testrig.ReadFile(t, JournalPath(cfg)), here.boot, "an-earlier-boot"), 0o644)
	testrig.Check(t, os.RemoveAll(cfg.StateDir))
	spans, err := History(cfg)
	if err != nil || len(spans) != 2 || !spans[0].Until.Equal(spans[1].Until) || len(keysOf(t, cfg)) > 0 {
		t.Errorf("the history is %+v, %v, and the ledger has %q", spans, err, keysOf(t, cfg))
	}
}
