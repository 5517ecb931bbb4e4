package discovery_test

import (
	"strings"
	"testing"

	"accelgate/internal/testrig/machine"
)

func TestACountNeverGetsTheProcessorsOwnGraphics(t *testing.T) {
	h := newHost(t)
	h.AddIntelGPU("0000:00:02.0", "i915")
	h.AddAMD(machine.AMD{Address: "0000:03:00.0"})
	h.AddAMD(machine.AMD{Address: "0000:c4:00.0"})
	h.Write("/sys/bus/pci/devices/0000:03:00.0/gpu_metrics", "\x78\x00\x01\x03")
	h.Write("/sys/bus/pci/devices/0000:c4:00.0/gpu_metrics", "\x78\x00\x02\x01")
	if refusal := h.accelgate("plan", "gpu:2").Stderr; strings.Count(refusal, "(integrated graphics)") != 2 || strings.Contains(refusal, "gpu=0 (integrated") {
		t.Errorf("want gpu=1 and gpu=2 left out: %s", refusal)
	}
}
