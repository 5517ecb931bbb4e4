package hadoopconf

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

const includer = `<configuration xmlns:xi="http://www.w3.org/2001/XInclude">` + "\n"

func environment(name string) (string, bool) {
	value, set := map[string]string{"FULL": "set", "EMPTY": ""}[name]
	return value, set
}

// describe prints what first.xml and second.xml in dir come to, or the error.
func describe(dir string) string {
	relative := strings.NewReplacer(dir+"/", "").Replace
	var files [][]Property
	for _, name := range []string{"first.xml", "second.xml"} {
		properties, err := Read(filepath.Join(dir, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return relative(err.Error())
		}
		files = append(files, properties)
	}
	config := Merge(environment, files...)
	var out strings.Builder
	for _, name := range config.Names() {
		property, err := config.Get(name)
		if err != nil {
			return relative(err.Error())
		}
		fmt.Fprintf(&out, "%s=%q %s:%d\n", name, property.Value, relative(property.File), property.Line)
	}
	return out.String()
}

func write(t testing.TB, dir, name, text string) {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o750), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
}

// The same cases are put to Hadoop's own reader in test/doctor.
func TestCasesHoweverTheyAreSaved(t *testing.T) {
	cases, err := filepath.Glob("../../../testdata/hadoop-xml/*.txtar")
	if err != nil || len(cases) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	savers := map[string]func(string) string{
		"plain": func(text string) string { return text },
		"crlf":  strings.NewReplacer("\n", "\r\n").Replace,
		"cr":    strings.NewReplacer("\n", "\r").Replace,
		"bom":   func(text string) string { return "\ufeff" + text },
		"utf16": func(text string) string {
			encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.Replace(text, "UTF-8", "UTF-16", 1))
			return encoded
		},
	}
	for _, path := range cases {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for how, save := range savers {
			t.Run(filepath.Base(path)+"/"+how, func(t *testing.T) {
				dir := t.TempDir()
				for _, file := range archive.Files {
					write(t, dir, file.Name, save(string(file.Data)))
				}
				outcome := archive.Files[len(archive.Files)-1]
				got, want := describe(dir), string(outcome.Data)
				if got != want && (outcome.Name != "error" || !strings.HasPrefix(got, strings.TrimSpace(want))) {
					t.Errorf("got\n%s\nwant\n%s", got, want)
				}
			})
		}
	}
}

func TestLimits(t *testing.T) {
	padding := "<!--" + strings.Repeat("x", maxBytes/2) + "--><configuration/>"
	include := `<xi:include href="other.xml"/>`
	for name, test := range map[string]struct{ first, other, want string }{
		"size":               {first: padding + padding, want: "first.xml: too large"},
		"size with includes": {first: includer + include + include, other: padding, want: `first.xml:2: the include "other.xml": too large`},
		"includes":           {first: includer + strings.Repeat(include, maxIncludes+1), other: "<a/>", want: "first.xml:2: more than 256 includes"},
		"nesting":            {first: includer + strings.Repeat("<a>", maxNesting), want: "first.xml:2: elements nest more than 64 deep"},
		"remote include":     {first: includer + `<xi:include href="http://conf.invalid/a.xml"/>`, want: "first.xml:2: the include \"http://conf.invalid/a.xml\" is not a local file"},
		"included pipe":      {first: includer + `<xi:include href="pipe"/>`, want: `first.xml:2: the include "pipe": not a plain file`},
		"nested entities":    {first: `<!DOCTYPE c [<!ENTITY a "x"><!ENTITY b "&a;&a;">]><c>&b;</c>`, want: "first.xml:1: an entity holds markup"},
		"external entity":    {first: `<!DOCTYPE c [<!ENTITY a SYSTEM "other.xml">]><c>&a;</c>`, want: "first.xml:1: an entity holds markup or names a file"},
		"many entities":      {first: "<!DOCTYPE c [" + strings.Repeat(`<!ENTITY a "x">`, maxEntities+1) + "]><c/>", want: "first.xml:1: more than 64 entities"},
		"entity growth": {
			first: `<!DOCTYPE c [<!ENTITY a "` + strings.Repeat("x", 1<<20) + `">]><c>` + strings.Repeat("&a;", 9) + "</c>",
			want:  "first.xml:1: entities grow the file past 8 MiB",
		},
		"variable growth": {
			first: `<c><property name="a" value="${b}${b}"/><property name="b" value="` + strings.Repeat("x", maxExpandedBytes/2) + `"/></c>`,
			want:  `first.xml:1: "a" grows past 64 KiB`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			write(t, dir, "first.xml", test.first)
			write(t, dir, "other.xml", test.other)
			if err := syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600); err != nil {
				t.Fatal(err)
			}
			if got := describe(dir); !strings.HasPrefix(got, test.want) {
				t.Errorf("got %.200q, want %q", got, test.want)
			}
		})
	}
}

func TestIncludeByPathOrURL(t *testing.T) {
	for _, scheme := range []string{"", "file:", "file://"} {
		dir := t.TempDir()
		write(t, dir, "first.xml", includer+`<xi:include href="`+scheme+dir+`/far/a.xml"/></configuration>`)
		write(t, dir, "far/a.xml", `<property name="a" value="1"/>`)
		if got, want := describe(dir), "a=\"1\" far/a.xml:1\n"; got != want {
			t.Errorf("%q: got %q, want %q", scheme, got, want)
		}
	}
}

func TestList(t *testing.T) {
	for value, want := range map[string][]string{
		" ":              nil,
		" a , b,":        {"a", "b"},
		"\n a\n b,\n c ": {"a", "b", "c"},
		"a,,b":           {"a", "", "b"},
		"a b":            {"a b"},
	} {
		if got := (Property{Value: value}).List(); !slices.Equal(got, want) {
			t.Errorf("%q gives %q, want %q", value, got, want)
		}
	}
}

func TestTheFirstFinalOrElseTheLastValueWins(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(r *rapid.T) {
		values := rapid.SliceOfN(rapid.StringMatching(`[ -#%-~é\n\t]{1,12}`), 1, 8).Draw(r, "values")
		final := rapid.IntRange(0, len(values)).Draw(r, "final")
		var text strings.Builder
		for i, value := range values {
			text.WriteString("<property><name>a</name><value>")
			if err := xml.EscapeText(&text, []byte(value)); err != nil {
				r.Fatal(err)
			}
			fmt.Fprintf(&text, "</value><final>%t</final></property>\n", i >= final)
		}
		write(t, dir, "first.xml", includer+text.String()+"</configuration>")
		winner := min(final, len(values)-1)
		if got, want := describe(dir), fmt.Sprintf("a=%q first.xml:%d\n", values[winner], winner+2); got != want {
			r.Fatalf("got %q, want %q", got, want)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add(`<!DOCTYPE c [<!ENTITY e "x">]><c><property name="a" value="${b}&e;"/><property><name>b</name><value>${env.X:-y}</value></property></c>`)
	f.Add("<configuration>\n<property>")
	f.Fuzz(func(t *testing.T, text string) {
		// With its includes used up, the reader opens no file that the fuzzer names.
		reader := reader{includes: maxIncludes}
		if err := parse(&reader, "fuzz.xml", text); err != nil {
			if placed, ok := errors.AsType[*Error](err); !ok || placed.Line < 1 {
				t.Fatalf("%v names no line", err)
			}
			return
		}
		config := Merge(environment, reader.properties)
		for _, name := range config.Names() {
			if property, err := config.Get(name); err == nil && len(property.Value) > max(maxExpandedBytes, maxBytes+len(text)) {
				t.Fatalf("%q grew to %d bytes", name, len(property.Value))
			}
		}
	})
}
