package shortcut

import (
	"os"
	"strings"
	"testing"
)

func TestOnlyCallsThatNeedNothingAreShort(t *testing.T) {
	ledger := t.TempDir() + "/leases"
	if err := os.WriteFile(ledger, []byte(strings.Repeat("filler\n", 1000)+"/run/runc@leased"), 0o644); err != nil {
		t.Fatal(err)
	}
	for call, want := range map[string]bool{
		"--root /r start leased": false, "state leased": false, "exec leased ls": false, "delete --force other": false, "kill other 9": false,
		"--root /r create x": true, "run x": true, "restore x": true, "--version": true, "-h": true,
		"delete --force leased": true, "kill --all leased TERM": true, "--log kill delete leased": true, `delete a"b`: true,
	} {
		if got := needsWrapper(strings.Fields(call), ledger); got != want {
			t.Errorf("%s needs the wrapper: %v, want %v", call, got, want)
		}
	}
	if needsWrapper([]string{"delete", "x"}, ledger+"-absent") || !needsWrapper([]string{"delete", "x"}, t.TempDir()) {
		t.Error("a missing ledger lists nothing, and an unreadable one may list anything")
	}
}
