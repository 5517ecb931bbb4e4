package executor_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"accelgate/internal/testrig"
)

func (n *node) delete(args ...string) testrig.Result {
	return n.call(append([]string{"alice", "alice", "3"}, args...)...)
}

func TestDeleteShapes(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		j := n.job("mkdir -p a/b; touch a/b/c file")
		wantExit(t, j.run(), 0)
		for _, path := range []string{j.work + "/file", j.work + "/a/", j.work + "/a", j.work + "/absent/below"} {
			wantExit(t, n.delete(path), 0)
			wantGone(t, path)
		}
		homes := []string{n.locals[0] + "/usercache/alice", n.dir + "/absent", n.locals[1] + "/usercache/alice"}
		wantExit(t, n.delete(append([]string{"appcache/" + app}, homes...)...), 0)
		wantEmpty(t, homes[0]+"/appcache")
		wantEmpty(t, homes[2]+"/appcache")

		log := n.write(n.logs[0]+"/"+app+"/"+j.id+"/stdout", "", alice)
		wantExit(t, n.delete("", log), 0)
		wantGone(t, log)
		wantExit(t, n.delete(append([]string{"", n.logs[0] + "/" + app}, homes...)...), 0)
		wantEmpty(t, n.logs[0])
		wantEmpty(t, n.locals[0]+"/usercache")
		wantEmpty(t, n.locals[1]+"/usercache")

		wantExit(t, n.delete(""), 21)
		wantExit(t, n.delete("relative"), 255, "absolute")
	})
}

func TestDeleteNeverLeavesItsTree(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		home := n.mkdir(n.dir+"/home", alice, 0o755)
		outside := n.mkdir(home+"/outside", alice, 0o700)
		precious := n.write(outside+"/precious", "kept", alice)
		tree := n.mkdir(home+"/tree", alice, 0o700)
		n.link(outside, tree+"/link", alice)
		n.link(outside, home+"/link", alice)
		mount := n.mkdir(tree+"/mount", alice, 0o700)
		testrig.Check(t, unix.Mount(outside, mount, "", unix.MS_BIND, ""))

		wantExit(t, n.delete(tree), 255, "busy")
		wantGone(t, tree+"/link")
		testrig.Check(t, unix.Unmount(mount, 0))
		wantExit(t, n.delete(home+"/link/precious"), 255, "symbolic link")
		wantExit(t, n.delete("precious", home+"/link"), 255, "symbolic link")
		wantExit(t, n.delete("../outside", tree), 255, "no ..")
		wantExit(t, n.delete(home+"/link/"), 0)
		wantGone(t, home+"/link")
		wantExit(t, n.call("bob", "alice", "3", "", outside), 255, "permission denied")
		wantText(t, "the file outside", testrig.ReadFile(t, precious), "kept")

		managers := n.private("state", "kept")
		wantExit(t, n.delete("", n.locals[0]+"/nmPrivate"), 255, "permission denied")
		wantText(t, "the NodeManager's file", testrig.ReadFile(t, managers), "kept")
	})
}

func TestDeleteCopesWithOddTrees(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		j := n.job(`mkdir -p locked/inner readonly $'\xff\xfe\n' wide; mkfifo pipe
			touch locked/inner/f readonly/f $'\xff\xfe\n/\xc3' ./-rf; (cd wide; seq 2000 | xargs touch; seq -f d%g/e 600 | xargs mkdir -p)
			chmod 0 locked/inner locked; chmod 500 readonly .`)
		wantExit(t, j.run(), 0)
		wantExit(t, n.delete(j.work), 0)
		wantGone(t, j.work)
	})
}

// deepTree makes a chain of alice's directories, on a disk that vanishes with the test.
func deepTree(n *node, levels int) string {
	testrig.Tmpfs(n.t, n.dir+"/deep", 1<<20)
	n.t.Cleanup(func() { testrig.Check(n.t, unix.Unmount(n.dir+"/deep", unix.MNT_DETACH)) })
	top := n.mkdir(n.mkdir(n.dir+"/deep/home", alice, 0o700)+"/tree", alice, 0o700)
	dir, err := unix.Open(top, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	testrig.Check(n.t, err)
	name := strings.Repeat("n", 200)
	for level := range levels {
		testrig.Check(n.t, errors.Join(unix.Mkdirat(dir, name, uint32(level%2*0o700)), unix.Fchownat(dir, name, alice, alice, 0)))
		below, err := unix.Openat(dir, name, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		testrig.Check(n.t, errors.Join(err, unix.Close(dir)))
		dir = below
	}
	testrig.Check(n.t, unix.Close(dir))
	return top
}

func TestDeleteHundredThousandLevels(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		top := deepTree(n, 100_000)
		// RLIMIT_DATA would count the address space that Go only reserves, so the benchmark has the memory.
		wantExit(t, testrig.Finish(t, n.after("ulimit -n 1024", "alice", "alice", "3", top)), 0)
		wantGone(t, top)
	})
}

func TestList(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		dir := n.mkdir(n.dir+"/listed", alice, 0o700)
		list := func(user, path string) testrig.Result { return n.call(user, user, "5", path) }
		wantText(t, "an empty listing", list("alice", dir).Must(t),
			"main : command provided 5\nmain : run as user is alice\nmain : requested yarn user is alice\n")
		for _, name := range []string{"b.jar", ".hidden", "a b", "\xff", "two\n..\nlines"} {
			n.write(dir+"/"+name, "", alice)
		}
		result := list("alice", dir)
		wantExit(t, result, 0, "line break")
		wantText(t, "the listing", said(result.Stdout), ".hidden\na b\nb.jar\n\xff\n")
		wantText(t, "a file's listing", said(list("alice", dir+"/b.jar").Must(t)), dir+"/b.jar\n")
		wantExit(t, list("alice", dir+"/absent"), 255, "no such file")
		wantExit(t, list("bob", dir), 255, "permission denied")
		n.link("/etc", dir+"/link", alice)
		wantExit(t, list("alice", dir+"/link"), 255, "symbolic link")
	})
}

func TestSysfsSync(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		n.configure("feature.yarn.sysfs.enabled=true\n")
		j := n.job("mkdir -p ../filecache/10/sysfs.tar/sysfs")
		wantExit(t, j.run(), 0)
		sync := func() testrig.Result { return n.call("alice", "alice", "6", app, strings.Join(n.locals, "%")) }
		wantExit(t, sync(), 18, "app.json")
		for version, local := range n.locals {
			description := n.write(local+"/nmPrivate/"+app+"/sysfs/app.json", fmt.Sprint(version), yarn)
			testrig.Check(t, unix.Utimes(description, []unix.Timeval{{}, {Sec: int64(version)}}))
			wantExit(t, sync(), 0)
			for _, path := range []string{j.work + "/sysfs/app.json", j.work + "/../filecache/10/sysfs.tar/sysfs/app.json"} {
				wantText(t, path, testrig.ReadFile(t, path), fmt.Sprint(version))
				wantOwner(t, path, alice, hadoop, 0o750)
			}
		}
		testrig.Check(t, os.Truncate(n.locals[1]+"/nmPrivate/"+app+"/sysfs/app.json", 16<<20+1))
		wantExit(t, sync(), 18, "limit")
	})
}
