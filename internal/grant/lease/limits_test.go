package lease

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"accelgate/internal/testrig"
)

func TestAFullLedgerRefusesAndRecoversByItself(t *testing.T) {
	cfg, child := newConfig(t), sleeper(t)
	testrig.Check(t, share(cfg, self("a"), gpus(0)))
	testrig.Check(t, share(cfg, self("b"), gpus(0)))
	testrig.Check(t, share(cfg, self("c"), gpus(0)))
	testrig.Check(t, share(cfg, Holder{Key: "huge", Pid: child.Pid()}, gpus(0)))
	forge(t, cfg, func(l *Ledger) { // the huge lease stays last, out of reach of one grant's sweep
		l.held[3].Request += strings.Repeat("x", maxFileBytes-len(l.text)-10)
	})
	if err := share(cfg, self("refused"), gpus(1)); err == nil || !strings.Contains(err.Error(), "limit of 64 MiB") {
		t.Errorf("a grant past the limit got %v", err)
	}
	wantLive(t, cfg, "a:gpu=0", "b:gpu=0", "c:gpu=0", "huge:gpu=0")
	child.Stop(syscall.SIGKILL)
	testrig.Check(t, share(cfg, self("d"), gpus(1)))
	wantLive(t, cfg, "a:gpu=0", "b:gpu=0", "c:gpu=0", "d:gpu=1")
}

func TestAHoldersNamesAreBounded(t *testing.T) {
	cfg, long := newConfig(t), strings.Repeat("x", 1<<20)
	for _, holder := range []Holder{{Key: long}, {Key: "a", Alias: long}, {Key: "a", Cgroup: "/" + long}} {
		holder.Pid = os.Getpid()
		if err := share(cfg, holder, gpus(0)); err == nil || !strings.Contains(err.Error(), "limit") || len(err.Error()) > 1000 {
			t.Errorf("got %.200v, want a short refusal", err)
		}
	}
}

func TestRefusalsCannotPushGrantsOutOfTheAuditLog(t *testing.T) {
	cfg, long := newConfig(t), strings.Repeat("<", maxAuditText) // six bytes each in JSON
	testrig.Check(t, share(cfg, self("a"), gpus(0)))
	const refusals = 3 * maxAuditBytes / (12 * maxAuditText)
	for i := range refusals {
		_ = Refused(cfg, self(fmt.Sprint(i)), long, errors.New(long))
	}
	if first := auditLog(t, cfg.StateDir+"/audit.log")[0]; first.Event != "grant" {
		t.Fatalf("the log begins with a %s", first.Event)
	}
	if !slices.ContainsFunc(auditLog(t, cfg.StateDir+"/refusals.log"),
		func(e event) bool { return e.Container == fmt.Sprint(refusals-1) }) {
		t.Error("the last refusal was not logged")
	}
}

func TestOneUsersFullQueueLeavesRoomForAnother(t *testing.T) {
	ledger := new(Ledger)
	enqueue := func(owner string, number int) error {
		waiter, err := ledger.Begin(Holder{Key: fmt.Sprint(owner, number), Owner: owner, Pid: os.Getpid()}, "gpu:1")
		testrig.Check(t, err)
		return ledger.Enqueue(waiter, 1, nil)
	}
	for number := range maxQueue {
		testrig.Check(t, enqueue("alice", number))
	}
	if err := enqueue("alice", maxQueue); err == nil || !strings.Contains(err.Error(), "limit of 1000 jobs for one user") {
		t.Errorf("a job past the limit got %v", err)
	}
	testrig.Check(t, enqueue("bob", 0))
}
