package grant

import (
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/grant/lease"
	"accelgate/internal/testrig"
)

type queued struct {
	t      testing.TB
	result chan string
	cancel context.CancelFunc
}

func (h *host) queue(ctx context.Context, request devices.Request, holder lease.Holder, report func(string)) string {
	admitted, err := Queue(h.cfg, h.inv, request, holder, Wait{
		Context: ctx, Report: report,
		Reload: func(bool) (*config.Config, devices.Inventory, error) { return h.cfg, h.inv, nil },
	})
	return outcome(admitted.Devices, err)
}

// passWakeSignals stands in for the signal that wakes a waiter: here the waiters are goroutines, and
// the processes that get that signal only sleep.
func passWakeSignals(ctx context.Context) {
	for ctx.Err() == nil {
		time.Sleep(20 * time.Millisecond)
		_ = syscall.Kill(os.Getpid(), lease.WakeSignal) // this process exists
	}
}

// queues returns once the holder waits, for a reason with the phrase in it.
func (h *host) queues(name, text, phrase string) queued {
	h.t.Helper()
	ctx, cancel := context.WithCancel(h.t.Context())
	w, reasons := queued{h.t, make(chan string, 1), cancel}, make(chan string, 100)
	request, holder := h.request(text), h.holder(name)
	go passWakeSignals(ctx)
	go func() {
		defer close(w.result)
		defer cancel()
		w.result <- h.queue(ctx, request, holder, func(reason string) { reasons <- reason })
	}()
	h.t.Cleanup(func() {
		for range w.result {
			continue
		}
	})
	select {
	case reason := <-reasons:
		if !strings.Contains(reason, phrase) {
			h.t.Fatalf("%s waits for %q, want %q", name, reason, phrase)
		}
	case got := <-w.result:
		h.t.Fatalf("%s did not wait, and got %q", name, got)
	}
	return w
}

func (w queued) gets(want string) {
	w.t.Helper()
	testrig.Eventually(w.t, "its turn", func() bool { return len(w.result) > 0 })
	if got := <-w.result; !strings.HasPrefix(got, want) {
		w.t.Fatalf("got %q, want %q", got, want)
	}
}

func TestNobodyOvertakesAWaitingCount(t *testing.T) {
	h := newHost(t, 2, 1)
	h.gets("a", "gpu:1", "gpu=1")
	big := h.queues("big", "gpu:2", "1 of 2 free")
	small := h.queues("small", "gpu:1", "1 ahead in the queue")
	named := h.queues("named", "gpu=0", "2 ahead in the queue")
	h.refuses("gpu:1", "1 of 2 free, 3 ahead in the queue")
	h.refuses("gpu=0+exclusive", "gpu=0 is kept for those that wait")
	h.gets("other kind", "fpga:1", "fpga=0")
	h.end("a")
	big.gets("gpu=0,gpu=1")
	h.end("big")
	small.gets("gpu=1")
	named.gets("gpu=0")
}

func TestOnlyAStrictQueueStopsARequestByIndex(t *testing.T) {
	h := newHost(t, 3, 0)
	h.cfg.Allocation.Reserved = "gpu=0"
	h.gets("a", "gpu:1", "gpu=2")
	h.queues("big", "gpu:2", "1 of 2 free")
	h.gets("passes", "gpu=1", "gpu=1")
	h.end("passes")
	strict := *h
	strict.cfg = new(*h.cfg)
	strict.cfg.Allocation.StrictQueue = true
	strict.refuses("gpu=1", "1 ahead in the queue")
	strict.refuses("gpu=all", "1 ahead in the queue")
	strict.gets("service", "gpu=0", "gpu=0")
}

func TestAWaiterKeepsOnlyWhatItCouldUse(t *testing.T) {
	h := newHost(t, 3, 0)
	h.gets("a", "gpu:1", "gpu=2")
	named := h.queues("named", "gpu=1,2", "gpu=2 is held exclusively")
	narrow := h.queues("narrow", "gpu:1+among=2", "0 of 1 free")
	h.gets("b", "gpu:1", "gpu=0")
	h.refuses("gpu:1", "2 ahead in the queue")
	h.end("a")
	named.gets("gpu=1,gpu=2")
	h.end("named")
	narrow.gets("gpu=2")
}

func TestThoseWhoLeaveOrAreSuspendedHoldNobodyUp(t *testing.T) {
	h := newHost(t, 4, 0)
	h.gets("a", "gpu:1", "gpu=3")

	impatient := h.queues("impatient", "gpu:4", "3 of 4 free")
	next := h.queues("b", "gpu:1", "1 ahead")
	impatient.cancel()
	impatient.gets("refused: gave up waiting")
	next.gets("gpu=2")

	h.queues("suspended", "gpu:4", "2 of 4 free")
	next = h.queues("c", "gpu:1", "1 ahead")
	testrig.Check(t, syscall.Kill(h.holders["suspended"].Pid(), syscall.SIGSTOP))
	next.gets("gpu=1")

	h.queues("killed", "gpu:4", "1 of 4 free")
	next = h.queues("d", "gpu:1", "1 ahead")
	h.end("killed")
	next.gets("gpu=0")
}

func TestTheUserWhoHoldsLeastGoesNext(t *testing.T) {
	h := newHost(t, 3, 0)
	for i := range 3 {
		h.gets(fmt.Sprint("alice/", i), "gpu:1", fmt.Sprint("gpu=", 2-i))
	}
	sweep := []queued{h.queues("alice/3", "gpu:1", ""), h.queues("alice/4", "gpu:1", "")}
	bob := []queued{h.queues("bob/0", "gpu:1", ""), h.queues("bob/1", "gpu:1", "")}
	h.end("alice/0")
	bob[0].gets("gpu=2")
	h.end("alice/1") // each now holds one, and Alice came first
	sweep[0].gets("gpu=1")
	h.end("alice/2")
	sweep[1].gets("gpu=0")
	h.end("bob/0")
	bob[1].gets("gpu=2")
}

func TestALargeJobOfAUserWhoHoldsMoreDoesNotStarve(t *testing.T) {
	h := newHost(t, 4, 0)
	h.gets("alice/service", "gpu:2", "gpu=2,gpu=3")
	h.gets("bob/0", "gpu:1", "gpu=1")
	h.gets("bob/1", "gpu:1", "gpu=0")
	large := h.queues("alice/large", "gpu:2", "0 of 4 free")
	// Bob always has a job waiting, and holds less than Alice whenever one of his ends.
	const passes = 8
	for i := range passes {
		next := h.queues(fmt.Sprint("bob/", i+2), "gpu:1", "")
		h.end(fmt.Sprint("bob/", i))
		next.gets("gpu=")
	}
	h.queues("bob/last", "gpu:1", "")
	h.end(fmt.Sprint("bob/", passes))
	h.end(fmt.Sprint("bob/", passes+1))
	large.gets("gpu=0,gpu=1")
}

func TestAUserAtTheLimitWaitsAndHoldsNobodyUp(t *testing.T) {
	h := newHost(t, 6, 0)
	h.cfg.Allocation.MaxPerUser = "gpu:2"
	h.gets("alice/0", "gpu:1", "gpu=5")
	h.gets("alice/1", "gpu=0", "gpu=0")
	h.gets("alice/same", "gpu=0", "gpu=0")
	for request, phrase := range map[string]string{"gpu:3": "is over allocation.max_per_user", "gpu=1": "alice holds 2", "gpu=all": "is over"} {
		if got := outcome(Take(h.cfg, h.inv, h.request(request), h.holder("alice/more"))); !strings.Contains(got, phrase) {
			t.Errorf("%s got %q, want %q", request, got, phrase)
		}
	}
	third := h.queues("alice/2", "gpu:1", "allocation.max_per_user is gpu:2")
	h.gets("bob/0", "gpu:1", "gpu=4")
	h.gets("root/0", "gpu:3", "gpu=1,gpu=2,gpu=3")
	h.end("alice/0")
	third.gets("gpu=5")
}

func TestWhatCanNeverFitDoesNotWait(t *testing.T) {
	h := newHost(t, 2, 0)
	h.gets("a", "gpu:2", "gpu=0,gpu=1")
	got := h.queue(t.Context(), h.request("gpu:1,fpga=0"), h.holder("b"), nil)
	if !strings.Contains(got, "no such fpga") {
		t.Errorf("got %q", got)
	}
	both := h.queues("c", "gpu:2", "0 of 2 free")
	testrig.Check(t, lease.DrainDevices(h.cfg, h.inv.Devices[:1], "", ""))
	both.gets("refused: gpu:2: only 1 available")
}
