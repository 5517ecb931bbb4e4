package grant

import (
	"context"
	"strings"
	"syscall"
	"testing"

	"accelgate/internal/grant/lease"
	"accelgate/internal/testrig"
)

type waiter struct {
	t      testing.TB
	result chan string
	cancel context.CancelFunc
}

// queues returns once the holder waits, for a reason with the phrase in it.
func (h *host) queues(name, text, phrase string) waiter {
	h.t.Helper()
	ctx, cancel := context.WithCancel(h.t.Context())
	w, reasons := waiter{h.t, make(chan string, 1), cancel}, make(chan string, 100)
	request, holder := h.request(text), h.holder(name)
	go func() {
		defer close(w.result)
		w.result <- outcome(Queue(ctx, h.cfg, h.inv, request, holder, func(reason string) { reasons <- reason }))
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

func (w waiter) gets(want string) {
	w.t.Helper()
	testrig.Eventually(w.t, "its turn", func() bool { return len(w.result) > 0 })
	if got := <-w.result; !strings.HasPrefix(got, want) {
		w.t.Fatalf("got %q, want %q", got, want)
	}
}

func TestNobodyOvertakesAWaitingCount(t *testing.T) {
	h := newHost(t, 2, 1)
	h.gets("a", "gpu:1", "gpu=0")
	big := h.queues("big", "gpu:2", "1 of 2 free")
	small := h.queues("small", "gpu:1", "1 ahead in the queue")
	named := h.queues("named", "gpu=1", "2 ahead in the queue")
	h.refuses("gpu:1", "1 of 2 free, 3 ahead in the queue")
	h.gets("other kind", "fpga:1", "fpga=0")
	h.end("a")
	big.gets("gpu=0,gpu=1")
	h.end("big")
	small.gets("gpu=0")
	named.gets("gpu=1")
}

func TestACountSkipsWhatAnEarlierWaiterNames(t *testing.T) {
	h := newHost(t, 3, 0)
	h.gets("a", "gpu:1", "gpu=0")
	named := h.queues("named", "gpu=0,1", "gpu=0 is held exclusively")
	h.gets("b", "gpu:1", "gpu=2")
	h.refuses("gpu:1", "1 ahead in the queue")
	h.end("a")
	named.gets("gpu=0,gpu=1")
}

func TestThoseWhoLeaveOrAreSuspendedHoldNobodyUp(t *testing.T) {
	h := newHost(t, 4, 0)
	h.gets("a", "gpu:1", "gpu=0")

	impatient := h.queues("impatient", "gpu:4", "3 of 4 free")
	next := h.queues("b", "gpu:1", "1 ahead")
	impatient.cancel()
	impatient.gets("refused: gave up waiting")
	next.gets("gpu=1")

	h.queues("suspended", "gpu:4", "2 of 4 free")
	next = h.queues("c", "gpu:1", "1 ahead")
	testrig.Check(t, syscall.Kill(h.holders["suspended"].Pid(), syscall.SIGSTOP))
	next.gets("gpu=2")

	h.queues("killed", "gpu:4", "1 of 4 free")
	next = h.queues("d", "gpu:1", "1 ahead")
	h.end("killed")
	next.gets("gpu=3")
}

func TestWhatCanNeverFitDoesNotWait(t *testing.T) {
	h := newHost(t, 2, 0)
	h.gets("a", "gpu:2", "gpu=0,gpu=1")
	got := outcome(Queue(t.Context(), h.cfg, h.inv, h.request("gpu:1,fpga=0"), h.holder("b"), nil))
	if !strings.Contains(got, "no such fpga") {
		t.Errorf("got %q", got)
	}
	both := h.queues("c", "gpu:2", "0 of 2 free")
	testrig.Check(t, lease.DrainDevices(h.cfg, h.inv.Devices[:1], "", ""))
	both.gets("refused: gpu:2: only 1 available")
}
