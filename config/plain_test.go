package config

import (
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"accelgate/internal/text/tomlfile"
)

const plainTable = "[[device]]\nkind  = \"gpu\"\nindex = 0\n# a comment\nid = \"a#b\"\nnodes = [\"/dev/a\", \"/dev/b:/dev/c\"]\n"

// checkPlainAgrees reports whether decodePlain took the text, and if so compares its result with the library's.
func checkPlainAgrees(t rapid.TB, text string) bool {
	file := tomlfile.File{Path: "f", Text: text}
	got, ok := decodePlain(file)
	if !ok {
		return false
	}
	want, err := decode(file)
	if err != nil {
		t.Fatalf("%q was accepted, but the library says %v", text, err)
	}
	for key := range knownKeys() {
		if got.Line(key) != want.Line(key) {
			t.Fatalf("%q: %s is on line %d, want %d", text, key, got.Line(key), want.Line(key))
		}
	}
	got.source.keys, want.source.keys = nil, nil
	if !reflect.DeepEqual(got.source.checkKeys(), want.source.checkKeys()) {
		t.Fatalf("%q: unknown keys are %q, want %q", text, got.source.unknown, want.source.unknown)
	}
	if got.source.unknown, want.source.unknown = nil, nil; !reflect.DeepEqual(got, want) {
		t.Fatalf("%q:\n got %+v\nwant %+v", text, got, want)
	}
	return true
}

func TestUsualDeviceTablesTakeTheFastPath(t *testing.T) {
	text := "state_dir = '/x'\n" + plainTable + "[policy]\naccept_env = false\n" + plainTable
	for _, text := range []string{text, strings.ReplaceAll(text, "\n", "\r\n"), strings.TrimSpace(text)} {
		if !checkPlainAgrees(t, text) {
			t.Errorf("%q was left to the library", text)
		}
	}
}

func TestTheFastPathAgreesWithTheLibrary(t *testing.T) {
	line := rapid.SampledFrom([]string{
		plainTable, plainTable, "[[device]]", " [[device]] ", "[[device]] # c", "[[Device]]", "[device.x]", "[policy]", "[executor]", "",
		"device = []", "group = '''", "'''", `group = """`, `"""`, "banned_users = [", "]", "accept_env = false", "# \x01", "\r",
		"index = 1", "index = 01", "index = -0", "numa_node = -1", "Index = 2", `name = "x"`, `name = "\n"`, `name = "a" "b"`, `name = "`,
		`model="é"`, `vendor = "v"`, `pci = "p"`, `nodes = []`, `nodes = ["a,b"]`, `nodes = ["a",]`, "\ufeff[policy]", "colour = 1",
	})
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			checkPlainAgrees(t, strings.Join(rapid.SliceOfN(line, 1, 6).Draw(t, "lines"), "\n"))
		}
	})
}

func FuzzTheFastPath(f *testing.F) {
	f.Add(sampleText(f))
	f.Add("[executor]\ngroup = '''\n[[device]]\n'''\n" + plainTable + "[policy]\n")
	f.Fuzz(func(t *testing.T, text string) { checkPlainAgrees(t, text) })
}
