package ldcache

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func ldconfig(t testing.TB, args ...string) string {
	t.Helper()
	output, err := exec.Command("/sbin/ldconfig", args...).Output()
	if err != nil {
		t.Fatalf("ldconfig %q: %v", args, err)
	}
	return string(output)
}

// realCache has the real ldconfig index this machine's libraries, and one in a glibc-hwcaps directory.
func realCache(t testing.TB, format string) (path string, content []byte) {
	dir := t.TempDir()
	path = filepath.Join(dir, "cache")
	tuned := filepath.Join(dir, "glibc-hwcaps/tuned")
	if err := os.MkdirAll(tuned, 0o755); err != nil {
		t.Fatal(err)
	}
	if output, err := exec.Command("gcc", "-shared", "-Wl,-soname,libtuned.so.1", "-o", tuned+"/libtuned.so.1", "-x", "c",
		"/dev/null").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	args := []string{"-X", "-i", "-c", format, "-C", path}
	if format == "new" {
		args = append(args, dir)
	}
	ldconfig(t, args...)
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return path, content
}

func listed(t *testing.T, path string) []string {
	return slices.DeleteFunc(strings.Split(ldconfig(t, "-p", "-C", path), "\n"),
		func(line string) bool { return !strings.Contains(line, "=>") })
}

func TestLdconfigReadsWhatItWroteAndOurEntry(t *testing.T) {
	for _, format := range []string{"new", "compat", "old"} {
		t.Run(format, func(t *testing.T) {
			path, content := realCache(t, format)
			before := listed(t, path)
			cache, err := Parse(content)
			if err != nil {
				t.Fatal(err)
			}
			ours := Entry{Name: "libfake.so.1", Path: "/ours/libfake.so.1", Flags: Flags(runtime.GOARCH)}
			if !cache.Set(ours) || cache.Set(ours) {
				t.Error("want a change the first time, and none the second")
			}
			if err := os.WriteFile(path, cache.Bytes(), 0o644); err != nil {
				t.Fatal(err)
			}
			after := listed(t, path)
			rest := slices.DeleteFunc(slices.Clone(after), func(line string) bool { return strings.HasSuffix(line, ours.Path) })
			if len(after) != len(before)+1 || !slices.Equal(rest, before) {
				t.Errorf("before:\n%s\nafter:\n%s", strings.Join(before, "\n"), strings.Join(after, "\n"))
			}
			if format == "new" && !strings.Contains(strings.Join(after, ""), `hwcap: "tuned"`) {
				t.Error("the glibc-hwcaps entry is lost")
			}
		})
	}
}

func TestOrderIsLdconfigs(t *testing.T) {
	_, content := realCache(t, "compat")
	cache, err := Parse(content)
	if err != nil || len(cache.Entries) < 10 {
		t.Fatal(len(cache.Entries), err)
	}
	if !slices.IsSortedFunc(cache.Entries, func(a, b Entry) int { return compareNames(b.Name, a.Name) }) {
		t.Error("ldconfig sorts otherwise, so the loader would miss libraries")
	}
}

func TestSetKeepsOneSortedEntryAName(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var cache Cache
		want := map[string]string{}
		for _, name := range rapid.SliceOf(rapid.StringMatching(`lib[ab1-9.-]{1,4}`)).Draw(t, "names") {
			want[name] = rapid.StringMatching(`/[a-z]`).Draw(t, "path")
			cache.Set(Entry{Name: name, Path: want[name]})
		}
		read, err := Parse(cache.Bytes())
		if err != nil || len(read.Entries) != len(want) {
			t.Fatal(read, err)
		}
		for i, entry := range read.Entries {
			if want[entry.Name] != entry.Path || i > 0 && compareNames(read.Entries[i-1].Name, entry.Name) <= 0 {
				t.Fatal(read)
			}
		}
	})
}

func TestCutShortIsDamaged(t *testing.T) {
	whole := (&Cache{Entries: []Entry{{Name: "libc.so.6", Path: "/lib/libc.so.6"}}}).Bytes()
	for size := range whole {
		if _, err := Parse(whole[:size]); !errors.Is(err, ErrDamaged) {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add((&Cache{Entries: []Entry{{Name: "liba.so", Path: "/a", hwcap: hwcapsBit}}, hwcaps: []string{"v3"}}).Bytes())
	f.Add([]byte(oldMagic + "\x00\x01\x00\x00\x00\x03\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00a\x00/a\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		cache, err := Parse(data)
		if err != nil {
			return
		}
		if again, err := Parse(cache.Bytes()); err != nil || !slices.Equal(again.Entries, cache.Entries) {
			t.Fatalf("%+v was read back as %+v, %v", cache, again, err)
		}
	})
}
