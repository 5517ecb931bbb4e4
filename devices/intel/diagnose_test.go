package intel

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"accelgate/internal/inventory/sysfs"
)

func TestDiagnoseIsReadInEveryLayout(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "choice") }
		var want []board
		output := pick("", "ICD diagnostics PASSED\nPCIe 01:00.0\n")
		for i := range rapid.IntRange(0, 12).Draw(t, "boards") {
			bus := rapid.IntRange(0, 255).Draw(t, "bus")
			b := board{
				name: fmt.Sprint("acl", i), physical: rapid.StringMatching(`(pac|ofs|aclnalla)_[a-f0-9_]{1,12}`).Draw(t, "physical"),
				status: pick("Passed", "Failed", "Uninitialized"), details: "Some Platform (x)",
				address: fmt.Sprintf("0000:%02x:00.0", bus),
			}
			verdict := pick("DIAGNOSTIC_PASSED", "ASP DIAGNOSTIC_PASSED", "DIAGNOSTIC_FAILED")
			output += fmt.Sprintf(pick("Device Name:\n%s\n", "------ %s ------\n"), b.name) +
				pick("Phys Dev Name  Status   Information\n\n", "Physical Dev Name Status Information\n") +
				b.physical + pick("", " ", "\t  ") + b.status + " " + b.details + "\n" +
				fmt.Sprintf(pick("  PCIe %02x:00.0\n", "PCIe dev_id = 2494, bus:slot.func = %02X:00.00, Gen3 x8\n"),
					bus) + verdict + "\n"
			if b.passed() && verdict == "DIAGNOSTIC_FAILED" {
				b.status = verdict
			}
			want = append(want, b)
		}
		if got := parseDiagnose(strings.ReplaceAll(output, "\n", pick("\n", "\r\n", " \n\n"))); !slices.Equal(got, want) {
			t.Fatalf("%s\ngives %v, want %v", output, got, want)
		}
	})
}

func FuzzDiagnose(f *testing.F) {
	f.Add("Device Name:\nacl0\nPhysical Dev Name Status Information\npac_ee00000 Passed PAC (pac_ee00000)\nPCIe 08:00.0\nDIAGNOSTIC_FAILED\n")
	f.Add("device_name Status Information\nacl0 Passed Board\nbus:slot.func = 04:00.00,\n")
	f.Fuzz(func(t *testing.T, output string) {
		for _, b := range parseDiagnose(output) {
			// The physical name becomes a path under /dev.
			if b.physical == "" || strings.Contains(b.physical, "/") || b.address != sysfs.Address(b.address) {
				t.Fatalf("read %+v", b)
			}
		}
	})
}
