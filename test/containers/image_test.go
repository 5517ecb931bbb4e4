package containers

import (
	"os"
	"path/filepath"
	"testing"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/machine"
)

// ownLibrary lies where the image's loader finds it only by the image's own cache.
const ownLibrary = "libown.so.3"

func muslImage(t *testing.T) string {
	rootfs := testrig.Busybox(t)
	testrig.AddLoader(t, rootfs, "musl-gcc")
	return rootfs
}

func debianImage(t *testing.T) string {
	return addLoaderCache(t, testrig.GlibcImage(t), "/usr/local/lib", "include /etc/ld.so.conf.d/*.conf\n")
}

// rhelImage keeps libc in /usr/lib64, so nothing in it runs if its cache's entries are lost.
func rhelImage(t *testing.T) string {
	rootfs := testrig.Busybox(t)
	for _, library := range testrig.AddLoader(t, rootfs, "gcc") {
		testrig.CopyFile(t, library, rootfs+"/usr/lib64/"+filepath.Base(library))
	}
	return addLoaderCache(t, rootfs, "/usr/lib64", "include ld.so.conf.d/*.conf\n")
}

func addLoaderCache(t *testing.T, rootfs, libraryDir, conf string) string {
	addLibrary(t, rootfs, libraryDir+"/"+ownLibrary, ownLibrary, "own")
	testrig.WriteFile(t, rootfs+"/etc/ld.so.conf", conf, 0o644)
	testrig.WriteFile(t, rootfs+"/etc/ld.so.conf.d/own.conf", libraryDir+"\n", 0o644)
	testrig.Check(t, os.MkdirAll(rootfs+"/var/cache/ldconfig", 0o755))
	testrig.CopyFile(t, "/sbin/ldconfig", rootfs+"/sbin/ldconfig")
	testrig.Run(t, "chroot", rootfs, "/sbin/ldconfig").Must(t)
	return rootfs
}

// addLibrary puts a library into the image, of which /bin/load reports that version.
func addLibrary(t *testing.T, rootfs, path, soname, version string) {
	workshop := machine.At(t, testrig.Dir(t))
	workshop.CompileLibrary(path, soname, `const char *fake_version(void) { return "`+version+`"; }`)
	testrig.CopyFile(t, workshop.Path(path), rootfs+path)
}
