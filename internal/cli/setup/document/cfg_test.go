package document

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"accelgate/config"
)

// The executor's own reader must see each edit, and no other change.
func TestTheExecutorReadsWhatIsSetInACFG(t *testing.T) {
	lines := []string{
		"", "# a comment", "[cgroups]", " [ CGroups ] #", "[gpu]", "#[cgroups]", "root=", "root=#unset", " ROOT = /a # first", "root=/b",
		"yarn-hierarchy=yarn", "module.enabled=true", "min.user.id=7", "banned.users=#none", "banned.users=eve",
	}
	rapid.Check(t, func(t *rapid.T) {
		ending := rapid.SampledFrom([]string{"\n", "\r\n", "\r"}).Draw(t, "ending")
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(lines), 0, 10).Draw(t, "lines"), ending)
		d, err := Parse(CFG{}, []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		want, err := config.ParseExecutorCfg("before", text)
		if err != nil {
			t.Fatal(err)
		}
		if d.SetText(Key{"cgroups", "root"}, "/new") != nil || d.SetText(Key{"banned.users"}, "bob") != nil {
			t.Fatal("an edit was refused")
		}
		got, err := config.ParseExecutorCfg("after", d.Content())
		if err != nil {
			t.Fatal(err)
		}
		e, old := got.Executor, want.Executor
		if e.Cgroups.Root != "/new" || strings.Join(e.BannedUsers, ",") != "bob" ||
			e.Cgroups.Hierarchy != old.Cgroups.Hierarchy || e.GPU.Enabled != old.GPU.Enabled || e.MinUserID != old.MinUserID {
			t.Fatalf("%q became %q", text, d.Content())
		}
	})
}
