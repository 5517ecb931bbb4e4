//go:build bench

package bench

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"accelgate/internal/testrig"
)

// layers give a container a fresh root as an engine does: an empty overlay on its image, on ext4 with a journal.
type layers struct{ disk, cache string }

func newLayers(t *testing.T) layers {
	l := layers{testrig.Dir(t), testrig.ReadFile(t, "/etc/ld.so.cache")}
	file := testrig.Dir(t) + "/disk"
	testrig.Run(t, "mkfs.ext4", "-q", "-N", "200000", "-E", "lazy_itable_init=0,lazy_journal_init=0", file, "1G").Must(t)
	testrig.Run(t, "mount", "-o", "loop", file, l.disk).Must(t) // it goes with the test's mount namespace
	return l
}

// renewer returns a function that gives the bundle a fresh root, in which the image has a loader's cache.
func (l layers) renewer(t *testing.T, bundle *testrig.Bundle) func() {
	image := bundle.Spec.Root.Path
	testrig.Check(t, os.Mkdir(image+"/etc/ld.so.conf.d", 0o755))
	testrig.WriteFile(t, image+"/etc/ld.so.conf", "include /etc/ld.so.conf.d/*.conf\n", 0o644)
	testrig.WriteFile(t, image+"/etc/ld.so.cache", l.cache, 0o644)
	root, layer := testrig.Dir(t), l.disk+"/"+bundle.ID
	bundle.Spec.Root.Path = root
	return func() {
		_ = unix.Unmount(root, 0) // nothing is mounted the first time
		testrig.Check(t, os.RemoveAll(layer))
		for _, dir := range []string{"/upper", "/work"} {
			testrig.Check(t, os.MkdirAll(layer+dir, 0o755))
		}
		testrig.Check(t, unix.Mount("overlay", root, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s/upper,workdir=%[2]s/work", image, layer)))
	}
}
