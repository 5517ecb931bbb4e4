package compat

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

// settings runs `config show`, and returns each setting's JSON by its key, and the keys that the file sets.
func settings(t *testing.T, v version, file string) (byKey map[string]json.RawMessage, set []string) {
	t.Helper()
	var view struct{ Settings []json.RawMessage }
	testrig.Check(t, json.Unmarshal([]byte(v.run(t, "accelgate", "config", "show", "--json", file).Must(t)), &view))
	byKey = map[string]json.RawMessage{}
	for _, text := range view.Settings {
		var setting struct{ Key, File string }
		testrig.Check(t, json.Unmarshal(text, &setting))
		if byKey[setting.Key] = text; setting.File != "" {
			set = append(set, setting.Key)
		}
	}
	return byKey, set
}

// sameSettings compares each value with its file and line, and returns the keys that a file sets.
func sameSettings(t *testing.T, old version, file string) []string {
	t.Helper()
	before, set := settings(t, old, file)
	now, _ := settings(t, today(t), file)
	for key, setting := range before {
		if now[key] == nil {
			t.Errorf("the key %s is gone", key)
			continue
		}
		keepsJSON(t, key, string(setting), string(now[key]))
	}
	return set
}

// The release's `config show` names every key, and its own fixtures set each to a value that is not the default.
func TestConfigKeys(t *testing.T) {
	eachInstalledRelease(t, func(t *testing.T, old version) {
		dir := testrig.Dir(t)
		empty, imported := dir+"/empty.toml", dir+"/imported.toml"
		testrig.WriteFile(t, empty, "", 0o644)
		sameSettings(t, old, empty)
		all, _ := settings(t, old, empty)
		wantAllSet := func(prefix string, set []string) {
			for _, key := range slices.Sorted(maps.Keys(all)) {
				if strings.HasPrefix(key, prefix) && !slices.Contains(set, key) {
					t.Errorf("no fixture sets %s; extend the test", key)
				}
			}
		}

		cfg := old.files(t, "/every-key.cfg")[0]
		testrig.WriteFile(t, imported, old.run(t, "accelgate", "config", "import", cfg).Must(t), 0o644)
		wantAllSet("", append(sameSettings(t, old, old.files(t, "/every-key.toml")[0]), sameSettings(t, old, imported)...))

		// With no [executor] table, the values are those of the installed container-executor.cfg.
		testrig.CopyFile(t, cfg, "/etc/hadoop/conf/container-executor.cfg")
		wantAllSet("executor.", sameSettings(t, old, empty))
	})
}
