package wrapper

import (
	"testing"

	"accelgate/internal/testrig"
)

func TestWithNothingRememberedTheRuntimeIsNeverGuessed(t *testing.T) {
	const typo, refused = "[[device]]\nname = acl0\n", "refused"
	for text, want := range map[string]string{
		typo:                                  "",
		"[runtime]\n#path = '/crun'\n" + typo: "",
		typo + "[runtime]\npath = '/crun'\n":  "/crun",
		"runtime.path = '/crun'\n" + typo:     "/crun",
		"[runtime]\npath = /crun\n":           refused,
		"[runtime\npath = '/crun'\n":          refused,
		"[runtime]\npaht = '/crun'\n" + typo:  refused,
	} {
		path, got := testrig.Dir(t)+"/config.toml", refused
		testrig.WriteFile(t, path, text, 0o644)
		if cfg := fallback(path); cfg != nil {
			got = cfg.Runtime.Path
		}
		if got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

func TestAConfigThatOthersCanWriteChoosesNoRuntime(t *testing.T) {
	for text, usable := range map[string]bool{"[policy]\n": true, "[runtime]\npath = '/bin/sh'\n": false} {
		path := testrig.Dir(t) + "/config.toml"
		testrig.WriteFile(t, path, text, 0o666)
		if cfg := fallback(path); (cfg != nil) != usable {
			t.Errorf("%q gave %+v", text, cfg)
		}
	}
}
