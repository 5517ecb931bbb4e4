package status

import (
	"slices"
	"testing"
	"time"

	"accelgate/devices"
	"accelgate/internal/grant/lease"
	"accelgate/internal/testrig"
)

func TestUsageCountsEachDeviceSecondOnce(t *testing.T) {
	at := func(seconds int64) time.Time { return time.Unix(seconds, 0) }
	span := func(key, owner string, gpus int, from, to int64, parent *lease.Lease) lease.Span {
		held, list := &lease.Lease{Holder: lease.Holder{Key: key, Owner: owner}, Since: at(from)}, make([]devices.Device, gpus)
		for i := range list {
			list[i] = devices.Device{Kind: devices.GPU, Index: i}
		}
		if parent != nil {
			held.Join(parent)
		}
		testrig.Check(t, new(lease.Ledger).Grant(held, list, nil))
		return lease.Span{Lease: held, Until: at(to)}
	}
	hold := span("hold", "alice", 2, 100, 200, nil)
	spans := []lease.Span{hold, span("inside", "", 2, 110, 150, hold.Lease), span("outlives", "", 1, 190, 230, hold.Lease), span("run", "bob", 4, 195, 300, nil)}
	for period, want := range map[[2]int64][]UserUsage{
		{0, 1000}:  {{"bob", 1, 420}, {"alice", 1, 230}},
		{150, 190}: {{"alice", 1, 80}},
		{250, 260}: {{"bob", 1, 40}},
	} {
		if got := Sum(spans, at(period[0]), at(period[1])).Users; !slices.Equal(got, want) {
			t.Errorf("in %v: got %v, want %v", period, got, want)
		}
	}
}
