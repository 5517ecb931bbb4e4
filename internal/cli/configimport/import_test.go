package configimport

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"accelgate/config"
)

func sample(t testing.TB) string {
	t.Helper()
	text, err := os.ReadFile("testdata/nvidia.toml")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// meaning imports text from a file of that name, and gives what the result sets and leaves out, or the error.
func meaning(t rapid.TB, dir, name, text string) string {
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	result, err := Files(path)
	if err != nil {
		return strings.ReplaceAll(err.Error(), dir+"/", "")
	}
	cfg, err := config.Parse("result", result.TOML)
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("env=%t mounts=%t root=%s runtime=%s left out %d: %s", cfg.Policy.AcceptEnv, cfg.Policy.AcceptMounts,
		cfg.Discovery.DriverRoot, cfg.Runtime.Path, len(result.LeftOut), strings.ReplaceAll(strings.Join(result.LeftOut, "\n"), dir+"/", ""))
}

const sampleMeaning = "env=false mounts=true root=/run/nvidia/driver runtime=/opt/oci/crun left out 5:"

func TestNVIDIAsKeys(t *testing.T) {
	const cli, runtimes = "[nvidia-container-cli]\n", "[nvidia-container-runtime]\nruntimes = "
	for text, want := range map[string]string{
		sample(t):                              sampleMeaning + ` f.toml:3: "disable-require"`,
		"# all defaults":                       "env=true mounts=false root=/ runtime= left out 0",
		cli + "root = ''":                      "root=/ ",
		"nvidia-container-cli = {root = '/a'}": "root=/a ",
		runtimes + "['docker-runc', 'runc', 'crun']":    "runtime= left out 1",
		runtimes + "['/absent', '/bin/sh', 'runc']":     `runtime=/bin/sh left out 1: f.toml:2: "nvidia-container-runtime.runtimes": all but "/bin/sh"`,
		runtimes + "['not-installed']":                  "runtime=/usr/bin/not-installed ",
		cli + "user = ''\nrot = '/a'":                   `f.toml:3: "nvidia-container-cli.rot" is not a key that NVIDIA's toolkit reads; did you mean nvidia-container-cli.root?`,
		cli + "user = ''\n" + keyAcceptEnv + " = false": "it counts only above the first [table]",

		keyAcceptEnv + " = 'false'":      `f.toml:1: "` + keyAcceptEnv + `" has the wrong type; write true or false`,
		cli + "root = 'driver'":          `f.toml:2: "nvidia-container-cli.root" is not a full path`,
		runtimes + "'crun'":              "f.toml:2: \"nvidia-container-runtime.runtimes\" has the wrong type; write a list",
		cli + "root = '/a'\nRoot = '/b'": "f.toml:3: \"nvidia-container-cli.Root\" is also set on line 2",
		cli + "root = '/a'\nroot = '/b'": "f.toml:3: ",
		cli + "root =\u00a0'/a'":         "a no-break space",
		cli + "root = /a":                "f.toml:2: ",
		"[policy]\naccept_env = false":   "f.toml:2: \"policy.accept_env\" is not a key that NVIDIA's toolkit reads (none of the keys is NVIDIA's",

		strings.Repeat("#", maxBytes+1):            "larger than the limit",
		strings.Repeat("[[a]]\n", maxEntries+1):    "f.toml:1001: more than 1000 keys",
		"[" + strings.Repeat("a.", 400_000) + "a]": "f.toml:1: ",
		"a = " + strings.Repeat("[", 900_000):      "f.toml:1: ",
	} {
		if got := meaning(t, t.TempDir(), "f.toml", text); !strings.Contains(got, want) {
			t.Errorf("%.80q\n got %.400s\nwant %s", text, got, want)
		}
	}
}

func TestTheKindOfFileIsToldWithoutItsName(t *testing.T) {
	dir := t.TempDir()
	if got := meaning(t, dir, "stdin", sample(t)); !strings.HasPrefix(got, sampleMeaning) {
		t.Errorf("got %s", got)
	}
	if got := meaning(t, dir, "stdin", "banned.user=eve"); !strings.Contains(got, "the nearest known key is banned.users") {
		t.Errorf("got %s", got)
	}
	if _, err := Files(dir+"/stdin", dir+"/stdin"); err == nil || !strings.Contains(err.Error(), "import one of them") {
		t.Errorf("two of a kind give %v", err)
	}
}

func TestAFilesNameStaysInItsComment(t *testing.T) {
	if got := meaning(t, t.TempDir(), "a\n[policy]\naccept_env = false\n#.cfg", ""); !strings.HasPrefix(got, "env=true") {
		t.Errorf("got %s", got)
	}
}

func TestNVIDIAsFileAsPeopleSaveIt(t *testing.T) {
	dir, original := t.TempDir(), sample(t)
	rapid.Check(t, func(t *rapid.T) {
		pick := func(options ...string) string { return rapid.SampledFrom(options).Draw(t, "form") }
		ending, saved := pick("\n", "\r\n"), pick("", "\ufeff")
		for line := range strings.SplitSeq(original, "\n") {
			if name, value, isPair := strings.Cut(line, " = "); isPair && name[0] != '#' {
				line = pick(name, strings.ToUpper(name), `"`+name+`"`) + pick("=", "\t= ") + strings.ReplaceAll(value, `"`, pick(`"`, "'", `"""`))
			}
			saved += pick("", "  ") + line + pick("", " ", " #note", ending) + ending
		}
		if got := meaning(t, dir, "f.toml", saved); !strings.HasPrefix(got, sampleMeaning) {
			t.Fatal(got)
		}
	})
}

func FuzzNVIDIA(f *testing.F) {
	f.Add(sample(f))
	f.Add("disable-require = 1\n\"\\n\\u001b\" = {a = {b = [[1]]}}\nnvidia-container-cli.root = \"/\\u0007\\\"\"")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := importNVIDIA("f", text)
		if err != nil {
			return
		}
		var result Result
		result.add("f", file)
		_, err = config.Parse("result", result.TOML)
		if err != nil || strings.ContainsFunc(result.TOML, func(r rune) bool { return r != '\n' && r < unicode.MaxASCII && unicode.IsControl(r) }) {
			t.Fatalf("%v in %q", err, result.TOML)
		}
	})
}
