package document

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
	"pgregory.net/rapid"
)

func TestSetKeepsTheFilesStyle(t *testing.T) {
	for _, c := range []struct {
		name          string
		syntax        Syntax
		key           Key
		before, after string
	}{
		{"blank JSON", JSON{}, Key{"a", "b"}, "", "{\n    \"a\": {\n        \"b\": \"v\"\n    }\n}\n"},
		{"one line", JSON{}, Key{"a", "b"}, `{"x":1}`, `{"x":1,"a": {"b": "v"}}`},
		{"tabs and CRLF", JSON{}, Key{"a", "b"}, "{\r\n\t\"x\": 1.50\r\n}", "{\r\n\t\"x\": 1.50,\r\n\t\"a\": {\r\n\t\t\"b\": \"v\"\r\n\t}\r\n}"},
		{"byte order mark", JSON{}, Key{"a"}, "\ufeff{\"a\": 1}", "\ufeff{\"a\": \"v\"}"},
		{"comment on the line", TOML{}, Key{"t", "a"}, "[t]\n  a = 'x' # why\n", "[t]\n  a = \"v\" # why\n"},
		{"existing table", TOML{}, Key{"t", "b"}, "[t]\n  a = 1\n# u\n[u]\n", "[t]\n  a = 1\n  b = \"v\"\n# u\n[u]\n"},
		{"no last newline", TOML{}, Key{"x.y", "b"}, "a = 1", "a = 1\n\n[\"x.y\"]\nb = \"v\"\n"},
		{"dotted keys", TOML{}, Key{"t", "u", "b"}, "[t]\nu.a = 1\n", "[t]\nu.a = 1\nu.b = \"v\"\n"},
		{"top level", TOML{}, Key{"b"}, "[t]\n", "b = \"v\"\n[t]\n"},
		{"head within a string", TOML{}, Key{"t", "b"}, "a = '''\n[t]\n'''\n", "a = '''\n[t]\n'''\n\n[t]\nb = \"v\"\n"},
		{"inline table", TOML{}, Key{"t", "a"}, "t = { a = 1, b = 2 }\n", "t = { a = \"v\", b = 2 }\n"},
		{
			"new property", XML{}, Key{"a"}, "<configuration>\n<!-- <property><name>a</name></property> -->\n</configuration>",
			"<configuration>\n<!-- <property><name>a</name></property> -->\n  <property>\n    <name>a</name>\n    <value>v</value>\n  </property>\n</configuration>",
		},
		{
			"the final one of two", XML{}, Key{"a"},
			"<configuration><property><name> a </name><value/><final>true</final></property><property><name>a</name><value>2</value></property></configuration>",
			"<configuration><property><name> a </name><value>v</value><final>true</final></property><property><name>a</name><value>2</value></property></configuration>",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			d, err := Parse(c.syntax, []byte(c.before))
			if err == nil {
				err = d.SetText(c.key, "v")
			}
			if err != nil {
				t.Fatal(err)
			}
			if got := string(d.Bytes()); got != c.after {
				t.Errorf("got %q\nwant %q", got, c.after)
			}
		})
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	for _, c := range []struct {
		syntax     Syntax
		text, want string
	}{
		{JSON{}, "{\n\"a\": 1,\n}", "line 3"},
		{JSON{}, "{ // why\n}", "line 1"},
		{JSON{}, "[]", "no JSON object"},
		{JSON{}, "{\"a\": 1,\n\"a\": 2}", `line 2: "a" appears twice`},
		{JSON{}, `{"t": null}`, "t is not an object"},
		{JSON{}, "\xff\xfe{\x00}\x00", "save it as UTF-8"},
		{JSON{}, strings.Repeat(`{"a":`, maxDepth+1) + "1" + strings.Repeat("}", maxDepth+1), "more than 32 deep"},
		{TOML{}, "[" + strings.Repeat("a.", maxDepth) + "a]", "more than 32 deep"},
		{TOML{}, "a = 1\nb = \n", "line 2"},
		{TOML{}, "a =\u00a01\n", "no-break space"},
		{JSON{}, "{\n\u00a0\"a\": 1}", "line 2 is not JSON"},
		{TOML{}, "[t]\n[t]\n", "line 2"},
		{TOML{}, "t = { a = 1 }\n", "set it by hand"},
		{XML{}, "<configuration>\n<property></configuration>", "line 2"},
		{XML{}, "<configuration/>", "no <configuration> and </configuration>"},
	} {
		d, err := Parse(c.syntax, []byte(c.text))
		if err == nil {
			err = d.SetText(Key{"t", "b"}, "v")
		}
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.text, err, c.want)
		}
	}
}

// Other libraries judge what was written.
func TestSetThenRemoveKeepsAllElse(t *testing.T) {
	type tree map[string]map[string]string
	name := rapid.SampledFrom([]string{"a", "b", "x.y", `q"`, "é", "with space"})
	rapid.Check(t, func(t *rapid.T) {
		want := tree(rapid.MapOf(name, rapid.MapOfN(name, rapid.String(), 1, 3)).Draw(t, "tree"))
		syntax, marshal, unmarshal := Syntax(JSON{}), json.Marshal, json.Unmarshal
		if rapid.Bool().Draw(t, "TOML") {
			syntax, marshal, unmarshal = TOML{}, toml.Marshal, toml.Unmarshal
		}
		text, err := marshal(want)
		if err != nil {
			t.Fatal(err)
		}
		d, err := Parse(syntax, text)
		check := func(err error) {
			got := tree{}
			if err == nil {
				err = unmarshal(d.Bytes(), &got)
			}
			if err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
				t.Fatalf("%v: got %q, want %q", err, got, want)
			}
		}
		check(err)

		table, key, value := name.Draw(t, "table"), name.Draw(t, "key"), rapid.String().Draw(t, "value")
		if want[table] == nil {
			want[table] = map[string]string{}
		}
		want[table][key] = value
		check(d.SetText(Key{table, key}, value))

		gone := name.Draw(t, "removed")
		delete(want, gone)
		check(d.Remove(Key{gone}))
	})
}

func FuzzEdit(f *testing.F) {
	for _, seed := range []string{
		`{"t": {"a": [1]}, "u": 2}`, "[t]\na.b = 1\n[[u]]\nc = {d = 1}", "",
		"<configuration><property><name>k</name><value>1</value></property></configuration>", "<value></value >",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		for syntax, key := range map[Syntax]Key{JSON{}: {"t", "k"}, TOML{}: {"t", "k"}, XML{}: {"k"}} {
			d, err := Parse(syntax, text)
			if err != nil || d.SetText(key, "v") != nil {
				continue
			}
			if d.Text(key) != "v" {
				t.Fatalf("the value is not in %q", d.Bytes())
			}
			if d.Remove(key) == nil && d.Has(key) {
				t.Fatalf("the key is still in %q", d.Bytes())
			}
		}
	})
}
