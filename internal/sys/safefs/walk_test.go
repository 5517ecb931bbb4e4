package safefs

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"accelgate/internal/testrig"
)

func TestALinkIsFollowedOnlyWhereOnlyRootCanWrite(t *testing.T) {
	base := testrig.Dir(t)
	testrig.Check(t, errors.Join(os.MkdirAll(base+"/real/below", 0o755), os.Mkdir(base+"/links", 0o755)))
	testrig.Check(t, os.Symlink("../real", base+"/links/link"))
	for _, test := range []struct {
		owner int
		mode  uint32
		want  error
	}{{0, 0o755, nil}, {otherUID, 0o755, ErrLink}, {0, 0o775, ErrLink}, {0, 0o1777, ErrLink}} {
		testrig.Check(t, errors.Join(os.Chown(base+"/links", test.owner, 0), unix.Chmod(base+"/links", test.mode)))
		for _, path := range []string{base + "/links/link", base + "/links/link/below"} {
			dir, err := OpenDir(path)
			if err == nil {
				dir.Close()
			}
			if !errors.Is(err, test.want) {
				t.Errorf("%s in a directory of uid %d, mode %o: got %v, want %v", path, test.owner, test.mode, err, test.want)
			}
		}
	}
	if _, err := MakeDirs(base+"/links/link/made", 0o755); !errors.Is(err, ErrLink) || unix.Access(base+"/real/made", unix.F_OK) == nil {
		t.Errorf("MakeDirs went through the link: %v", err)
	}
}

func TestWhereAllLinksAreRootsTheWalkAgreesWithTheKernel(t *testing.T) {
	base := testrig.Dir(t)
	testrig.WriteFile(t, base+"/a/b/file", "", 0o644)
	for link, target := range map[string]string{
		"a/up": "..", "a/b/top": base, "deep": "a/b/", "a/chain": "../deep/top/a", "loop": "loop", "a/b/self": ".", "dangling": "absent",
	} {
		testrig.Check(t, os.Symlink(target, filepath.Join(base, link)))
	}
	name := rapid.SampledFrom([]string{"a", "b", "file", "up", "top", "deep", "chain", "loop", "self", "dangling", ".", ""})
	rapid.Check(t, func(t *rapid.T) {
		path := base + "/" + strings.Join(rapid.SliceOfN(name, 0, 4).Draw(t, "names"), "/")
		kernels, kernelErr := OpenDirFollowing(path)
		ours, err := OpenDir(path)
		if (err == nil) != (kernelErr == nil) {
			t.Fatalf("%s: got %v; the kernel says %v", path, err, kernelErr)
		} else if err != nil {
			return
		}
		defer kernels.Close()
		defer ours.Close()
		want, _ := os.Readlink(kernels.Handle())
		if got, _ := os.Readlink(ours.Handle()); got != want || ours.Path() != want || Resolve(path) != want {
			t.Fatalf("%s: opened %s, named it %s and resolved it to %s; want %s", path, got, ours.Path(), Resolve(path), want)
		}
	})
}

func TestAnOpenDirectoryIsNeverLeft(t *testing.T) {
	base := testrig.Dir(t)
	testrig.WriteFile(t, base+"/other/secret", "", 0o600)
	dir, err := MakeDirs(base+"/dir", 0o755)
	testrig.Check(t, err)
	defer dir.Close()
	testrig.Check(t, errors.Join(
		os.Symlink("../other", base+"/dir/link"), os.Symlink("../other/secret", base+"/dir/file"), unix.Mkfifo(base+"/dir/pipe", 0o600),
		os.Rename(base+"/dir", base+"/moved"), os.Symlink("other", base+"/dir")))
	for _, name := range []string{"link", "..", "../other", "/", ""} {
		if _, err := dir.Enter(name); err == nil {
			t.Errorf("entered %q", name)
		}
	}
	for _, name := range []string{"file", "pipe", "secret", "link/secret"} {
		if _, err := dir.OpenFile(name, unix.O_RDONLY, 0); err == nil {
			t.Errorf("opened %q", name)
		}
	}
	for _, path := range []string{"relative", base + "/moved/../other"} {
		if _, err := OpenDir(path); err == nil {
			t.Errorf("opened %q", path)
		}
	}
	testrig.Check(t, dir.Put("new", 0o600, strings.NewReader("")))
	testrig.Check(t, unix.Access(base+"/moved/new", unix.F_OK))
}
