package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode"

	encoding "golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"accelgate/internal/text/textfile"
)

const everyKeyTOML = "../testdata/config/every-key.toml"

// checked is what `accelgate config check` does, on a file named f.
func checked(text string) (*Config, error) {
	cfg, err := Parse("f", text)
	if err != nil {
		return nil, err
	}
	return cfg, cfg.CheckDevices()
}

func sampleText(t testing.TB) string {
	t.Helper()
	text, err := os.ReadFile(everyKeyTOML)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// meaning is a config without the details of how it was written.
func meaning(t rapid.TB, cfg *Config) string {
	found, err := cfg.StaticDevices()
	if err != nil {
		t.Fatal(err)
	}
	text := fmt.Sprintln(cfg.StateDir, cfg.DataDir, cfg.Discovery, cfg.Policy, cfg.Runtime, cfg.Allocation, cfg.Executor)
	for _, device := range found {
		text += fmt.Sprintln(device, device.ID, device.Vendor, device.PCI, device.Nodes)
	}
	return text
}

func TestEveryKeyIsRead(t *testing.T) {
	cfg, err := Load(everyKeyTOML)
	if err != nil {
		t.Fatal(err)
	}
	for key := range knownKeys() {
		if !cfg.Defines(key) && !strings.HasPrefix(key, "executor.") {
			t.Errorf("%s lacks %s", everyKeyTOML, key)
		}
	}
	want := Discovery{
		Providers: []string{"nvidia", "static"}, Root: "/host", DriverRoot: "/run/nvidia/driver", NvidiaSMI: "/opt/bin/nvidia-smi",
		AOCL: "/opt/intel/bin/aocl", Script: "/etc/accelgate/discover", Timeout: Duration{90 * time.Second},
	}
	if !reflect.DeepEqual(cfg.Discovery, want) || cfg.Policy.AcceptEnv || !cfg.Policy.AcceptMounts || cfg.Executor.MinUserID != 500 {
		t.Errorf("got %s", meaning(t, cfg))
	}
	if cfg.ReservedDevices().String() != "gpu=0,gpu=1" || cfg.UserLimits().String() != "gpu:4,fpga:1" ||
		cfg.Allocation.MaxTime.Hours() != 48 {
		t.Errorf("got %+v", cfg.Allocation)
	}
	found, err := cfg.StaticDevices()
	if err != nil || len(found) != 2 {
		t.Fatalf("got %v, %v", found, err)
	}
	if node := found[0].Nodes[1]; found[0].PCI != "0000:3b:00.0" || node.HostPath != "/host/dev/xclmgmt0" || node.Path != "/dev/mgmt" {
		t.Errorf("got %+v", found[0])
	}
	if line := cfg.Line("policy.extra_mounts"); !strings.HasPrefix(strings.Split(sampleText(t), "\n")[line-1], "extra_mounts") {
		t.Errorf("policy.extra_mounts is not on line %d", line)
	}
}

func TestDefaults(t *testing.T) {
	for _, text := range []string{"", "# nothing\n", "[policy]\n[discovery]\n"} {
		if cfg, err := checked(text); err != nil || meaning(t, cfg) != meaning(t, Default()) {
			t.Errorf("%q gives %+v, %v", text, cfg, err)
		}
	}
	cfg, err := checked("state_dir = '/run/other/'\ndiscovery.root = '/host'")
	if err != nil || cfg.Discovery.DriverRoot != "/host" || filepath.Dir(cfg.DataDir) != Default().DataDir {
		t.Errorf("got %+v, %v", cfg, err)
	}
	if _, err := Load(filepath.Join(t.TempDir(), "absent.toml")); err == nil || !strings.Contains(err.Error(), "absent.toml") {
		t.Errorf("a named file that is absent gives %v", err)
	}
}

func TestEachMistakeNamesFileLineAndFix(t *testing.T) {
	const (
		device = "[[device]]\nkind = 'fpga'\nindex = 0\nnodes = ['/dev/null']\n"
		second = device + "\n[[device]]\nkind = 'fpga'\n"
	)
	for _, test := range []struct {
		text       string
		line       int
		cause, fix string
	}{
		{"\n[policy]\naccept_env = 'false'", 3, "policy.accept_env has the wrong type", "true or false, without quotes"},
		{"state_dir = 7", 1, "state_dir has the wrong type", `text in "quotes"`},
		{"[discovery]\nproviders = 'nvidia'", 2, "discovery.providers has the wrong type", "a list in [brackets]"},
		{"[policy]\nextra_nodes = [\n'/dev/a',\n7,\n]", 2, "policy.extra_nodes has the wrong type", `each item text in "quotes"`},
		{"[executor]\nmin_user_id = 1.5", 2, "executor.min_user_id has the wrong type", "a whole number"},
		{"[executor.gpu]\nallowed_minors = ['0']", 2, "executor.gpu.allowed_minors has the wrong type", "a whole number"},
		{"\npolicy = true", 2, "policy has the wrong type", "a table: [policy]"},
		{"\n[[policy]]\naccept_env = false", 2, "policy has the wrong type", "a table: [policy]"},
		{"policy = {allowed = 'none', extra_nodes = [7], accept_env = true}", 1, "policy.extra_nodes has the wrong type", "a list"},
		{"[[device]]\nindex = 'x'\n[runtime]\npath = 1", 4, "runtime.path has the wrong type", `text in "quotes"`},
		{"policy = 1979-05-27", 1, "policy has the wrong type", "a table: [policy]"},
		{"[allocation]\nrelease_wait = 10", 2, "not a duration", `"10s"`},
		{"[allocation]\nrelease_wait = '-1s'", 2, "not a duration", `"10s"`},
		{"[allocation]\nrelease_wait = ['1s']", 2, "allocation.release_wait", `"10s"`},
		{"[discovery]\ntimeout = '0s'", 2, "discovery.timeout", `"10s"`},
		{"\n[device]\nkind = 'gpu'", 2, "device has the wrong type", "[[device]]"},
		{second + "index = '1'\nnodes = ['/dev/zero']\n" + device, 8, "device.index has the wrong type", "a whole number"},

		{"[policy]\n\nacept_env = false", 3, `unknown key "policy.acept_env"`, `"policy.accept_env"`},
		{"[policy]\naccept-env = false", 2, `unknown key "policy.accept-env"`, `"policy.accept_env"`},
		{"accept_env = false", 1, `unknown key "accept_env"`, `"policy.accept_env"`},
		{"[runtime]\nstate_dir = '/x'", 2, `unknown key "runtime.state_dir"`, `"state_dir"`},
		{"\n[polcy]\naccept_env = false", 2, `unknown key "polcy"`, `"policy"`},
		{"\n[[devices]]\nkind = 'gpu'", 2, `unknown key "devices"`, `"device"`},
		{second + "index = 1\nnode = ['/dev/zero']", 9, `unknown key "device.node"`, `"device.nodes"`},
		{"[policy]\naccept_env = false\nAccept_Env = true", 3, "the same key", "keep one"},
		{"[policy]\naccept_env = false\naccept_env = true", 3, "policy.accept_env", "once"},
		{"[policy]\n[runtime]\n[policy]", 3, "policy", "once"},

		{"\nstate_dir = /run/x", 2, "expected value", `text in "quotes"`},
		{"\nstate_dir = “/run/x”", 2, "expected value", `text in "quotes"`},
		{"[policy]\naccept_env = False", 2, "False", "true or false"},
		{"[policy]\naccept_env: false\n", 2, "':'", "key = value"},
		{"[policy]\nallowed = 'gpu=0\naccept_env = false", 2, "newline", `"quotes"`},
		{"[policy]\nallowed =\naccept_env = false", 2, "expected value", "key = value"},
		{"\n[policy\naccept_env = false", 2, "']'", "key = value"},
		{"\nstate_dir =\u00a0'/x'", 2, "no-break space", "a plain one"},
		{"[policy]\raccept_env = false", 1, "", "LF or CRLF"},
		{"\n# caf\xe9\n", 2, "UTF-8", "save"},

		{"state_dir = 'run'", 1, "not an absolute path", "start it with /"},
		{"[runtime]\npath = 'runc'", 2, "not an absolute path", "start it with /"},
		{"[discovery]\nproviders = ['nvida']", 2, `unknown provider "nvida"`, `did you mean "nvidia"`},
		{"[policy]\nallowed = 'gpu:2'", 2, "names no particular device", "gpu=0,1"},
		{"[policy]\nallowed = 'tpu=0'", 2, "tpu", "gpu"},
		{"[policy]\nallowed = 'gpu=all+model=a100'", 2, "takes no qualifier", "gpu=0,1"},
		{"[allocation]\nreserved = 'gpu:2'", 2, "allocation.reserved: a count", "gpu=0,1"},
		{"[allocation]\nreserved = '0,1'", 2, "names no kind", "gpu=0"},
		{"[allocation]\nmax_per_user = 4", 2, "allocation.max_per_user has the wrong type", `text in "quotes"`},
		{"[allocation]\nmax_per_user = '4'", 2, "not a limit", `"gpu:4"`},
		{"[allocation]\nmax_per_user = 'gpu=4'", 2, "not a limit", `"gpu:4"`},
		{"[allocation]\nmax_per_user = 'gpu=none'", 2, "not a limit", `"gpu:4"`},
		{"[allocation]\nmax_per_user = 'gpu:4+exclusive'", 2, "not a limit", `"gpu:4"`},
		{"[allocation]\nmax_time = '2d'", 2, "not a duration", `"48h"`},
		{"[policy]\nextra_nodes = ['/dev/[a']", 2, "not a valid pattern", "close each ["},
		{"[policy]\nextra_mounts = ['/a*:/b']", 2, "a pattern to a single path", "drop the pattern"},

		{second + "index = 0\nnodes = ['/dev/zero']", 8, "fpga index 0 is repeated from line 3", "give each its own"},
		{device + "id = 'a'\n[[device]]\nkind = 'fpga'\nindex = 1\nid = 'A'\nnodes = ['/dev/zero']", 9, "repeated from line 5", "give each its own"},
		{"device = [\n{kind = 'gpu', index = 0, nodes = ['/dev/null']},\n{kind = 'gpu', index = 0, nodes = ['/dev/zero']}]", 1, "index 0 is repeated", "give each its own"},
		{second + "index = 1\nnodes = ['/etc/passwd']", 9, `"/etc/passwd" is not a device node`, "character or block device"},
		{second + "index = 1\nnodes = ['/dev']", 9, "is not a device node", "character or block device"},
		{second + "index = 1\nnodes = ['null']", 9, "not an absolute path", "start it with /"},
		{second + "index = 1", 6, "needs a node", "nodes = ["},
		{second + "nodes = ['/dev/zero']", 6, "needs an index", "index = 0"},
		{second + "index = -1\nnodes = ['/dev/zero']", 8, "from 0 to 4095", "index = 0"},
		{second + "index = 1\npci = '3b'\nnodes = ['/dev/zero']", 9, "not a PCI address", "0000:3b:00.0"},
		{"\n[[device]]\nkind = 'tpu'", 3, "not a kind of device", `"gpu" or "fpga"`},
	} {
		for _, ending := range []string{"\n", "\r\n"} {
			_, err := checked(strings.ReplaceAll(test.text, "\n", ending))
			if got := fmt.Sprint(err); !strings.HasPrefix(got, fmt.Sprintf("f:%d: ", test.line)) || textfile.Line(err) != test.line ||
				!strings.Contains(got, test.cause) || !strings.Contains(got, test.fix) {
				t.Errorf("%q with %q\n got %s\nwant line %d, %s, %s", test.text, ending, got, test.line, test.cause, test.fix)
			}
		}
	}
}

func TestAMistakeInADeviceStopsOnlyThoseWhoNeedDevices(t *testing.T) {
	for _, table := range []string{"[[device]]\nindex = 'x'", "[[device]]\ncolour = 1", "[[device]]\nkind = 'tpu'"} {
		cfg, err := Parse("f", "[runtime]\npath = '/bin/crun'\n"+table)
		if err != nil || cfg.Runtime.Path != "/bin/crun" || cfg.CheckDevices() == nil {
			t.Errorf("%q gives %+v, %v", table, cfg, err)
		}
	}
	if _, err := checked("[[device]]\nkind = 'gpu'\nindex = 0\nnodes = ['/dev/not-plugged-in']"); err != nil {
		t.Errorf("an absent node is no mistake: %v", err)
	}
}

func TestLimits(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	for text, want := range map[string]string{
		strings.Repeat("#", maxFileBytes+1):                                  "f is larger than the limit of 256 KiB",
		"\na = " + strings.Repeat("[", 100_000):                              "f:2: nested deeper than the limit of 32",
		"a = " + strings.Repeat("{a=", 50_000):                               "f:1: nested deeper",
		"[" + strings.Repeat("a.", 100_000) + "a]":                           "f:1: nested deeper",
		strings.Repeat("x", 200_000) + " = 1":                                `f:1: unknown key "xxx`,
		"state_dir = " + strings.Repeat("x", 200_000):                        "f:1: expected value",
		"[policy]\nextra_nodes = [\n" + strings.Repeat("1,\n", 80_000) + "]": "f:2: policy.extra_nodes has the wrong type",
		strings.Repeat("\n", 200_000) + "a = 1":                              `f:200001: unknown key "a"`,
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 600 {
			t.Errorf("%.40q: got %.700v, want %s", text, err, want)
		}
	}
	within := "state_dir = '/" + strings.Repeat("[.", 99) + "' # " + strings.Repeat("{.", 99)
	if _, err := checked(within + strings.Repeat(" ", maxFileBytes-len(within))); err != nil {
		t.Errorf("text and comments do not nest: %v", err)
	}
}

func TestTOMLAsPeopleSaveIt(t *testing.T) {
	clean, err := Load(everyKeyTOML)
	if err != nil {
		t.Fatal(err)
	}
	original, path := sampleText(t), filepath.Join(t.TempDir(), "config.toml")
	rapid.Check(t, func(t *rapid.T) {
		pick := func(options ...string) string { return rapid.SampledFrom(options).Draw(t, "form") }
		gap := func() string { return pick("", " ", "\t") }
		ending, saved := pick("\n", "\r\n"), ""
		for line := range strings.SplitSeq(original, "\n") {
			if name, value, isPair := strings.Cut(line, " = "); isPair {
				value = strings.NewReplacer(`"fpga"`, pick(`"FPGA"`, `' fpga '`), `"static"`, pick(`" Static"`, `"static",`), "90s", pick("1m30s", "90 S"), `"/host"`, pick(`"/host/"`, `" /host "`)).Replace(value)
				line = pick(name, strings.ToUpper(name), `"`+name+`"`) + gap() + "=" + gap() + value
			}
			saved += gap() + line + gap() + pick("", "#note", ending) + ending
		}
		switch pick("plain", "bom", "utf-16") {
		case "bom":
			saved = "\ufeff" + saved
		case "utf-16":
			saved, _ = encoding.UTF16(encoding.LittleEndian, encoding.UseBOM).NewEncoder().String(saved)
		}
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		cfg, err := Load(path)
		if err != nil {
			t.Fatal(err)
		}
		if got, want := meaning(t, cfg), meaning(t, clean); got != want {
			t.Fatalf("got\n%swant\n%s", got, want)
		}
	})
}

func TestAMistakeOnAnyLineIsPlacedThere(t *testing.T) {
	lines := strings.Split(sampleText(t), "\n")
	pair := regexp.MustCompile(`^(\w+) = (.*[^\[])$`)
	var pairs []int
	for at, line := range lines {
		if pair.MatchString(line) {
			pairs = append(pairs, at)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		at := rapid.SampledFrom(pairs).Draw(t, "line")
		mistake := rapid.SampledFrom([]string{"${1}x = $2", "$1 = 1.5", "$1 = {a = 1}", "$1 $2", "$1 = $2 $2"}).Draw(t, "mistake")
		above := rapid.IntRange(0, 200).Draw(t, "comments above")
		text := strings.Repeat("# a = [\n", above) + strings.Join(lines[:at], "\n") + "\n" +
			pair.ReplaceAllString(lines[at], mistake) + "\n" + strings.Join(lines[at+1:], "\n")
		if _, err := checked(text); !strings.HasPrefix(fmt.Sprint(err), fmt.Sprintf("f:%d: ", above+at+1)) {
			t.Fatalf("want line %d, got %v", above+at+1, err)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add(sampleText(f))
	f.Add("a.b = [{c = '''\n'''}]\n[[device]]\nindex = 1")
	f.Add("[policy]\n\"\\u001b[2J\" = 1\n\"\\u001b[2J\" = 2")
	f.Add("[\"\\u001b\"]\n[policy]\nallowed = \"\\u001b\"")
	f.Add("state_dir = \"\\\x1b\"")
	placed := regexp.MustCompile(`^f:[1-9][0-9]*: `)
	f.Fuzz(func(t *testing.T, text string) {
		_, err := checked(text)
		if err != nil && (!placed.MatchString(err.Error()) || strings.ContainsFunc(err.Error(), unicode.IsControl)) {
			t.Fatalf("%q names no line, or is not plain text", err)
		}
	})
}
