package safefs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"accelgate/internal/testrig"
)

const otherUID = 64201

// trustedFile makes DIR/etc/config.toml, which only root can change.
func trustedFile(t *testing.T) (dir, file string) {
	t.Helper()
	dir = testrig.Dir(t)
	file = dir + "/etc/config.toml"
	testrig.WriteFile(t, file, "root's", 0o644)
	return dir, file
}

func wantUntrusted(t *testing.T, err error, culprit string) {
	t.Helper()
	if untrusted, ok := errors.AsType[*UntrustedError](err); !ok || untrusted.Path != culprit {
		t.Errorf("got %v, want a refusal that names %s", err, culprit)
	}
}

func TestEveryPartOfATrustedPathIsChecked(t *testing.T) {
	dir, file := trustedFile(t)
	link := dir + "/links/config.toml"
	testrig.Check(t, errors.Join(os.Mkdir(dir+"/links", 0o755), os.Symlink("../etc/config.toml", link)))
	testrig.Check(t, CheckTrusted(link))
	for _, part := range []string{dir, dir + "/links", link, dir + "/etc", file} {
		testrig.Check(t, os.Lchown(part, otherUID, 0))
		wantUntrusted(t, CheckTrusted(link), part)
		testrig.Check(t, os.Lchown(part, 0, 0))
		if part == link {
			continue // a link has no mode of its own
		}
		for _, mode := range []fs.FileMode{0o775, 0o757} {
			testrig.Check(t, os.Chmod(part, mode))
			wantUntrusted(t, CheckTrusted(link), part)
		}
		testrig.Check(t, os.Chmod(part, 0o755))
	}
}

func TestPathsThatNameNothingTrusted(t *testing.T) {
	dir, file := trustedFile(t)
	testrig.Check(t, os.Symlink("loop", dir+"/loop"))
	for path, want := range map[string]error{dir + "/absent": fs.ErrNotExist, dir + "/loop": unix.ELOOP, file + "/below": unix.ENOTDIR} {
		if err := CheckTrusted(path); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", path, err, want)
		}
	}
	t.Chdir(dir)
	if CheckTrusted("etc/config.toml") == nil {
		t.Error("a relative path is trusted")
	}
}

// The text of such a link need not name the file that opening it reaches.
func TestALinkInProcIsNeverTrusted(t *testing.T) {
	_, path := trustedFile(t)
	file, err := os.Open(path)
	testrig.Check(t, err)
	defer file.Close()
	t.Chdir(filepath.Dir(path))
	for _, link := range []string{"/proc/self/cwd/config.toml", FDPath(file.Fd()), "/proc/self/root" + path} {
		wantUntrusted(t, CheckTrusted(link), "/proc/self")
	}
}

func TestOnlyAConfiguredPathMayCrossAStickyDirectory(t *testing.T) {
	dir, file := trustedFile(t)
	testrig.Check(t, unix.Chmod(dir, 0o1777))
	wantUntrusted(t, CheckTrusted(file), dir)
	testrig.Check(t, CheckConfigured(file))
	wantUntrusted(t, CheckConfigured(dir), dir)
	testrig.Check(t, os.Chown(dir+"/etc", otherUID, 0))
	wantUntrusted(t, CheckConfigured(file), dir+"/etc")
}

func TestOpenTrustedReturnsTheFileThatWasChecked(t *testing.T) {
	dir, path := trustedFile(t)
	testrig.Check(t, os.Symlink(path, dir+"/link"))
	file, err := OpenTrusted(dir + "/link")
	testrig.Check(t, err)
	defer file.Close()
	testrig.Check(t, errors.Join(os.Remove(path), os.WriteFile(path, []byte("another"), 0o644), os.Chown(path, otherUID, 0)))
	if content, err := io.ReadAll(file); err != nil || string(content) != "root's" {
		t.Errorf("read %q, %v", content, err)
	}
	_, err = OpenTrusted(dir + "/link")
	wantUntrusted(t, err, path)
}
