package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
	"pgregory.net/rapid"
)

const everyKeyCfg = "../testdata/config/every-key.cfg"

func mustReadCfg(t *testing.T, path string) *ExecutorCfg {
	t.Helper()
	cfg, err := ReadExecutorCfg(path)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

// throughTOML writes the keys that cfg sets as TOML, and reads them back.
func throughTOML(cfg *ExecutorCfg) (Executor, error) {
	var text strings.Builder
	for _, key := range cfg.Executor.Keys() {
		if _, set := cfg.Lines[key.TOML]; set {
			value, err := key.Value()
			if err != nil {
				return Executor{}, err
			}
			text.WriteString(key.TOML + " = " + value + "\n")
		}
	}
	back := DefaultExecutor()
	_, err := toml.Decode(text.String(), &back)
	return back, err
}

func TestExecutorCfgEveryKeyHasACounterpart(t *testing.T) {
	cfg := mustReadCfg(t, everyKeyCfg)
	if len(cfg.Warnings) > 0 {
		t.Errorf("warnings: %v", cfg.Warnings)
	}
	defaults := DefaultExecutor()
	for i, key := range cfg.Executor.Keys() {
		got, _ := key.Value()
		if unset, _ := defaults.Keys()[i].Value(); got == unset {
			t.Errorf("%s is still at its default, %s", key.TOML, got)
		}
	}
	if back, err := throughTOML(cfg); err != nil || !reflect.DeepEqual(back, cfg.Executor) {
		t.Errorf("through TOML: %v\n got %+v\nwant %+v", err, back, cfg.Executor)
	}
	e := cfg.Executor
	got := []string{e.Group, strings.Join(e.BannedUsers, "|"), e.Docker.Binary, e.Docker.AllowedROMounts[1]}
	if want := []string{"hadoop", "hdfs|yarn", "/opt/docker=1/docker", "/srv/shared data"}; !reflect.DeepEqual(got, want) || e.GPU.Major != 226 {
		t.Errorf("got %q and major %d, want %q and 226", got, e.GPU.Major, want)
	}
}

func TestExecutorCfgAsPeopleSaveIt(t *testing.T) {
	clean := mustReadCfg(t, everyKeyCfg).Executor
	original, err := os.ReadFile(everyKeyCfg)
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "container-executor.cfg")
	rapid.Check(t, func(t *rapid.T) {
		pick := func(options ...string) string { return rapid.SampledFrom(options).Draw(t, "form") }
		gap := func() string { return pick("", " ", "\t", "\u00a0") }
		ending, saved := pick("\n", "\r\n", "\r"), pick("", "\ufeff")
		for line := range strings.SplitSeq(string(original), "\n") {
			if name, value, isPair := strings.Cut(line, "="); isPair {
				value = strings.NewReplacer("true", pick("true", "TRUE", "True", "1"), ",", gap()+","+gap()).Replace(value)
				line = pick(name, strings.ToUpper(name)) + gap() + "=" + gap() + value
			} else if section, isHead := strings.CutPrefix(line, "["); isHead {
				line = "[" + gap() + pick(section, strings.ToUpper(section))
			}
			saved += gap() + line + gap() + pick("", "#note", ending) + ending
		}
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if cfg, err := ReadExecutorCfg(path); err != nil || len(cfg.Warnings) > 0 || !reflect.DeepEqual(cfg.Executor, clean) {
			t.Fatalf("got %+v, %v", cfg, err)
		}
	})
}

func TestExecutorCfgWarnings(t *testing.T) {
	for content, want := range map[string]string{
		"banned.user=alice":                  `unknown key "banned.user" is ignored; the nearest known key is banned.users`,
		"[gpu]\nbanned.users=alice":          "banned.users is a top-level key, and is ignored below [gpu]; move it above the first [section]",
		"\nrunc.binary=/x":                   "runc.binary is ignored outside its section; move it below [runc]",
		"[gpus]":                             `unknown section "gpus" is ignored; the nearest known section is [gpu]`,
		"feature.tc.enabled=yes":             `feature.tc.enabled="yes" is neither true nor false, and counts as false; write true or false`,
		"min.user.id=1000\nmin.user.id=0":    "min.user.id is set again, and only line 1 counts; keep one of the two",
		"banned.users=#none\nbanned.user=\n": `unknown key "banned.user" is ignored; the nearest known key is banned.users`,
	} {
		cfg, err := ParseExecutorCfg("f", content)
		if err != nil || len(cfg.Warnings) != 1 {
			t.Fatalf("%q: %+v, %v", content, cfg, err)
		}
		warning, lastLine := cfg.Warnings[0], strings.Count(strings.TrimSuffix(content, "\n"), "\n")+1
		if got := warning.Message + "; " + warning.Fix; got != want || warning.Line != lastLine {
			t.Errorf("%q: line %d: %s\nwant line %d: %s", content, warning.Line, got, lastLine, want)
		}
		if !reflect.DeepEqual(cfg.Executor, DefaultExecutor()) {
			t.Errorf("%q changed the policy to %+v", content, cfg.Executor)
		}
	}
}

func TestExecutorCfgRefusals(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	for content, want := range map[string]string{
		"\nbanned.users alice": `f:2: "banned.users alice" is neither key=value nor a [section]`,
		"[gpu":                 `f:1: "[gpu" is neither`,
		"min.user.id=-1":       `f:1: min.user.id="-1" is not a whole number`,
		"[gpu]\ngpu.allowed-device-minor-numbers=0;1": `contains "0;1"`,
		strings.Repeat("\n", maxExecutorCfgLines+1):   "more than 10000 lines",
		strings.Repeat("#", maxExecutorCfgBytes+1):    "larger than",
	} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := ReadExecutorCfg(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", content, err, want)
		}
	}
}

func FuzzExecutorCfg(f *testing.F) {
	seed, err := os.ReadFile(everyKeyCfg)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(seed))
	f.Add("banned.users=\"a\",\\b\x01,\n[]\n=\n[ x ]#")
	f.Fuzz(func(t *testing.T, content string) {
		cfg, err := ParseExecutorCfg("f", content)
		if err != nil {
			return
		}
		if back, err := throughTOML(cfg); err != nil || !reflect.DeepEqual(back, cfg.Executor) {
			t.Errorf("through TOML: %v\n got %+v\nwant %+v", err, back, cfg.Executor)
		}
	})
}
