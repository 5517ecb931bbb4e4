package config

import (
	"os"
	"reflect"
	"testing"
)

func FuzzAStartSeesTheSameSettings(f *testing.F) {
	every, err := os.ReadFile("../testdata/config/every-key.toml")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(every))
	f.Add("[[device]]\nkind = 'gpu'\n[policy]\naccept_env = false\n")
	f.Add("[executor]\ngroup = '''\n[[device]]\nx\n[y]'''\n")
	f.Fuzz(func(t *testing.T, text string) {
		want, err := Parse("config.toml", text)
		if err != nil {
			return
		}
		got, err := parseForStart("config.toml", text)
		if err != nil || got.Digest() != want.Digest() {
			t.Fatalf("%v, or another digest", err)
		}
		for _, cfg := range []*Config{got, want} {
			cfg.Devices, cfg.devicesErr, cfg.source = nil, nil, source{}
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}
