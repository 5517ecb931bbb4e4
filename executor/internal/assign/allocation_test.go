package assign

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const (
	container = "container_1_1_01_000001"
	sample    = `{"version":1,"container":"` + container + `","managed":[{"resource":"yarn.io/gpu","source":"gpu-plugin","minor":2},
		{"resource":"amd.com/gpu","source":"device-plugin","major":226,"minor":128,"path":"/dev/dri/renderD128"}],"devices":[]}`
)

func TestAMalformedAllocationIsRefused(t *testing.T) {
	many := `"devices":[` + strings.Repeat(`{"source":"device-plugin"},`, MaxListedDevices) + "{}]"
	for _, c := range []struct{ old, replacement, want string }{
		{`"version":1`, `"version":"1"`, "malformed"},
		{`[]}`, `[]} {}`, "malformed"},
		{`"version":1,`, ``, "version 0"},
		{`000001`, `000002`, "is for the container"},
		{`,"devices":[]`, ``, "lacks the list"},
		{`"devices":[]`, `"devices":null`, "lacks the list"},
		{`"devices":[]`, many, "more than the limit"},
		{`gpu-plugin`, `tpu-plugin`, "unknown source"},
		{`,"minor":2`, ``, "no minor number"},
		{`"minor":2`, `"minor":-1`, "no device can have"},
		{`"minor":2`, `"minor":1048576`, "no device can have"},
		{`226`, `4096`, "no device can have"},
	} {
		_, err := parseAllocation([]byte(strings.Replace(sample, c.old, c.replacement, 1)), container)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40s for %s: got %v, want %q", c.replacement, c.old, err, c.want)
		}
	}
}

func TestAnAllocationIsReadAsWritten(t *testing.T) {
	device := rapid.Custom(func(t *rapid.T) yarnDevice {
		source := rapid.SampledFrom([]string{gpuPlugin, fpgaPlugin, devicePlugin}).Draw(t, "source")
		return yarnDevice{
			Resource: rapid.String().Draw(t, "resource"), Source: source, Path: rapid.String().Draw(t, "path"),
			Major: rapid.Ptr(rapid.IntRange(0, 1<<MajorBits-1), true).Draw(t, "major"),
			Minor: rapid.Ptr(rapid.IntRange(0, 1<<MinorBits-1), source == devicePlugin).Draw(t, "minor"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		want := &allocation{allocationVersion, container, rapid.SliceOf(device).Draw(t, "managed"), rapid.SliceOf(device).Draw(t, "own")}
		text, err := json.Marshal(want)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := parseAllocation(text, container); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s was read as %+v, %v", text, got, err)
		}
		if _, err := parseAllocation(text[:rapid.IntRange(0, len(text)-1).Draw(t, "cut")], container); err == nil {
			t.Fatal("a truncated file was accepted")
		}
	})
}

// Whatever is accepted is for this container, and has numbers that fit a cgroup rule.
func FuzzAllocation(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte(strings.Replace(sample, "[]", `[{"source":"fpga-plugin","major":243,"minor":1}]`, 1)))
	f.Fuzz(func(t *testing.T, text []byte) {
		a, err := parseAllocation(text, container)
		if err != nil {
			return
		}
		for _, d := range slices.Concat(a.Managed, a.Devices) {
			_, builtIn := d.kind()
			if a.Container != container || builtIn && d.Minor == nil ||
				d.Minor != nil && *d.Minor>>MinorBits != 0 || d.Major != nil && *d.Major>>MajorBits != 0 {
				t.Errorf("accepted %s for %s", d, a.Container)
			}
		}
	})
}
