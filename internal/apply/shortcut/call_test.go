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
		if got := (Route{Ledger: ledger}).needsWrapper(strings.Fields(call)); got != want {
			t.Errorf("%s needs the wrapper: %v, want %v", call, got, want)
		}
	}
	if call := []string{"delete", "x"}; (Route{Ledger: ledger + "-absent"}).needsWrapper(call) || !(Route{Ledger: t.TempDir()}).needsWrapper(call) {
		t.Error("a missing ledger lists nothing, and an unreadable one may list anything")
	}
}

func TestOnlyAnEnginesCreateOfAPlainContainerIsShort(t *testing.T) {
	const plain = `{"process":{"env":["A=b"]},"linux":{"cgroupsPath":"/docker/new"}}`
	for _, c := range []struct {
		call, spec, ledger, variables string
		want                          bool
	}{
		{call: "--root /r create --bundle DIR --pid-file /p new", spec: plain, ledger: "/r@other"},
		{call: "run --bundle DIR new", spec: plain},
		{call: "create --bundle DIR new", spec: strings.Replace(plain, "A=b", "AMD_VISIBLE_DEVICES=0", 1), want: true},
		{call: "create --bundle DIR new", spec: plain, variables: "A", want: true},
		{call: "create --bundle DIR new", spec: plain, ledger: "/sys/fs/cgroup/docker/new", want: true},
		{call: "create --bundle DIR other", spec: plain, want: true},
		{call: "create --bundle DIR new", spec: `{"linux":{"cgroupsPath":"/shared"},"hostname":"new"}`, want: true},
		{call: "create --bundle DIR/absent new", spec: plain, want: true},
		{call: "create --bundle DIR --bundle=/other new", spec: plain, want: true},
		{call: "create --bundle DIR -b /other new", spec: plain, want: true},
		{call: "create --bundle DIR --b=/other new", spec: plain, want: true},
		{call: "create --bundle DIR --config other.json new", spec: plain, want: true},
		{call: "create --bundle DIR --help new", spec: plain, want: true},
	} {
		dir := t.TempDir()
		for name, text := range map[string]string{"config.json": c.spec, "leases": c.ledger} {
			if err := os.WriteFile(dir+"/"+name, []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		route := Route{Ledger: dir + "/leases", OwnVariables: c.variables}
		if got := route.needsWrapper(strings.Fields(strings.Replace(c.call, "DIR", dir, 1))); got != c.want {
			t.Errorf("%+v needs the wrapper: %v", c, got)
		}
	}
}
