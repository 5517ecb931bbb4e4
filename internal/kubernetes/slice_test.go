package kubernetes

import (
	"testing"
	"unicode/utf8"

	resource "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"accelgate/devices"
	"accelgate/internal/apply/cdi"
)

// One value that the API server refuses would withdraw every device of the node.
func FuzzADeviceFitsTheAPI(f *testing.F) {
	f.Add("NVIDIA A100-SXM4-80GB", uint16(0), uint8(0), uint64(80<<30))
	f.Add("A\xff\x00 model with a name that is much longer than the API's limit: ééééééééééé", uint16(4095), uint8(7), ^uint64(0))
	f.Fuzz(func(t *testing.T, model string, index uint16, instance uint8, memory uint64) {
		device := devices.Device{Kind: devices.GPU, Index: int(index), ID: model, Model: model, MemoryBytes: memory}
		if instance > 0 {
			device.Slice = new(int(instance))
		}
		described := describe(device, "pci0000:00")
		if problems := validation.IsDNS1123Label(described.Name); len(problems) > 0 {
			t.Error(described.Name, problems)
		}
		for name, attribute := range described.Attributes {
			if text := attribute.StringValue; text != nil && (len(*text) > resource.DeviceAttributeMaxValueLength || !utf8.ValidString(*text)) {
				t.Errorf("%s is %q", name, *text)
			}
		}
		if capacity := described.Capacity["memory"].Value; capacity.Sign() < 0 {
			t.Errorf("the memory is %v", capacity)
		}
	})
}

func TestAClaimsUIDNamesNoOtherFile(t *testing.T) {
	for _, uid := range []string{"", "../../etc/passwd", "a/b", "a\nb"} {
		if cdi.RemoveClaim(t.TempDir(), uid) == nil {
			t.Errorf("%q was taken for a uid", uid)
		}
	}
}
