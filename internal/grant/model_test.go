package grant

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"accelgate/devices"
	"accelgate/internal/grant/lease"
	"accelgate/internal/testrig"
)

// The model knows only who has what. It holds every answer to two rules: nothing
// exclusive is ever shared, and nothing that fits is refused.
func TestAnyOrderOfRequestsKeepsCountsExclusive(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == seed.DefValue {
		testrig.Check(t, seed.Value.Set("1"))
	}
	h := withMIG(t)
	h.inv.Devices = append(h.inv.Devices, h.device(devices.GPU, 2, "GPU-2"))
	requests := rapid.SampledFrom([]string{"gpu:1", "gpu:2", "gpu=all", "gpu=0", "gpu=0:0", "gpu=0:1", "gpu=1", "gpu=2"})
	type holding struct {
		devices   []devices.Device
		exclusive bool
	}
	rapid.Check(t, func(t *rapid.T) {
		if err := errors.Join(os.RemoveAll(h.cfg.StateDir), os.RemoveAll(h.cfg.DataDir)); err != nil {
			t.Fatal(err)
		}
		model := map[string]holding{}
		blocked := func(device devices.Device, exclusive bool) bool {
			for _, other := range model {
				// Only whole GPUs are exclusive, so an equal index is an overlap.
				if (exclusive || other.exclusive) && slices.ContainsFunc(other.devices,
					func(d devices.Device) bool { return d.Index == device.Index }) {
					return true
				}
			}
			return false
		}
		for range 20 {
			key := fmt.Sprint(rapid.IntRange(0, 4).Draw(t, "holder"))
			if _, holds := model[key]; holds {
				if err := lease.Release(h.cfg, key); err != nil {
					t.Fatal(err)
				}
				delete(model, key)
				continue
			}
			request := h.request(requests.Draw(t, "request"))
			exclusive := request.Counts()
			open, _ := h.inv.Match(request[0])
			open = slices.DeleteFunc(open, func(d devices.Device) bool { return blocked(d, exclusive) || exclusive && d.Slice != nil })
			want := len(open)
			if exclusive {
				want = request[0].Count
			}
			granted, err := Take(h.cfg, h.inv, request, lease.Holder{Key: key, Pid: os.Getpid()})
			if fits := want > 0 && len(open) >= want; fits != (err == nil) || fits && len(granted) != want ||
				slices.ContainsFunc(granted, func(d devices.Device) bool { return blocked(d, exclusive) }) {
				t.Fatalf("%s got %q, with %v held and %v open", request, outcome(granted, err), model, open)
			}
			if err == nil {
				model[key] = holding{granted, exclusive}
			}
		}
	})
}
