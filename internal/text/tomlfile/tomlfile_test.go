package tomlfile

import (
	"fmt"
	"slices"
	"testing"

	"github.com/BurntSushi/toml"
)

const sample = `top = 1 # [not.a.table]
[a."b.c"]
text = """
[not.a.table]
x = 1"""
list = [
  "]", # ]
]
[[d]]
e.f = {g = 1}
`

func TestEachKeyHasItsLine(t *testing.T) {
	var got []string
	for key, line := range (File{Text: sample}).Keys() {
		got = append(got, fmt.Sprint(line, " ", key))
	}
	want := []string{`1 top`, `2 a."b.c"`, `3 a."b.c".text`, `6 a."b.c".list`, `9 d`, `10 d.e.f.g`, `10 d.e.f`}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzKeysAreTheLibrarys(f *testing.F) {
	f.Add(sample)
	f.Add("\ufeff[a]\r\nb = '''\r\n'''''\r\n[[c]]\r\n[[c]]\r\nd = [{e = 1}, {e = 2}]")
	f.Fuzz(func(t *testing.T, text string) {
		file := File{Text: text}
		meta, err := file.Decode(&struct{}{})
		if err != nil {
			return
		}
		var got []toml.Key
		for key := range file.Keys() {
			got = append(got, key)
		}
		if !slices.EqualFunc(got, meta.Keys(), slices.Equal) {
			t.Errorf("got %q, want %q", got, meta.Keys())
		}
	})
}
