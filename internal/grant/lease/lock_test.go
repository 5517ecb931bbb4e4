package lease

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"accelgate/internal/sys/safefs"
	"accelgate/internal/testrig"
)

func TestAStalledUpdateIsOvertakenAndStartsAgain(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Ledger) error
		want   []string
	}{
		"it would have replaced the ledger": {func(ledger *Ledger) error {
			lease, err := ledger.Begin(self("stalled"), "gpu=2")
			return errors.Join(err, ledger.Grant(lease, nil, gpus(2)))
		}, []string{"first:gpu=0", "other:gpu=1", "stalled:gpu=2"}},
		"it would have removed the ledger": {func(ledger *Ledger) error {
			ledger.End("first")
			return nil
		}, []string{"other:gpu=1"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cfg := newConfig(t)
			testrig.Check(t, share(cfg, self("first"), gpus(0)))
			var stall sync.Once
			testrig.Check(t, Update(cfg, func(ledger *Ledger) error {
				stall.Do(func() { testrig.Check(t, share(cfg, self("other"), gpus(1))) })
				return c.change(ledger)
			}))
			wantLive(t, cfg, c.want...)
			if log := auditLog(t, cfg.StateDir+"/audit.log"); len(log) != 3 || log[1].Container != "other" {
				t.Errorf("want each of three changes logged once: %+v", log)
			}
		})
	}
}

func TestTransactionsLoseNoChangeEvenWithNoLock(t *testing.T) {
	const writers, changes = 4, 50
	dir, counter := t.TempDir(), t.TempDir()+"/counter"
	testrig.WriteFile(t, counter, "", 0o644)
	var running sync.WaitGroup
	for range writers {
		running.Go(func() {
			for done := 0; done < changes; {
				err := transact(dir, func(tx transaction) error {
					data, err := os.ReadFile(counter)
					return errors.Join(err, tx.replace(counter, append(data, 'x')))
				})
				if err == nil {
					done++
				} else if !errors.Is(err, errAborted) {
					t.Error(err)
					return
				}
			}
		})
	}
	running.Wait()
	if got := len(testrig.ReadFile(t, counter)); got != writers*changes {
		t.Errorf("%d of %d changes are left", got, writers*changes)
	}
}

func TestAnOlderReleaseIsNeverOvertaken(t *testing.T) {
	cfg := newConfig(t)
	testrig.Check(t, share(cfg, self("a"), gpus(0)))
	older, err := safefs.LockPath(Path(cfg)+".lock", time.Minute)
	testrig.Check(t, err)
	var released atomic.Bool
	time.AfterFunc(stallTimeout*3/2, func() {
		released.Store(true)
		_ = older.Close()
	})
	if testrig.Check(t, share(cfg, self("b"), gpus(1))); !released.Load() {
		t.Error("the ledger was changed while an older release had its lock")
	}
}
