package executor_test

import (
	"os"
	"path/filepath"
	"testing"

	"accelgate/internal/testrig"
)

func TestLinksInPlaceOfDirectoriesAreNotFollowed(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		n.locals, n.logs = n.locals[:1], n.logs[:1]
		// Everyone may write to the target, so only the executor's own care keeps it empty.
		target := n.mkdir(n.dir+"/target", yarn, 0o777)
		j := n.job("true")
		home := n.locals[0] + "/usercache/alice"
		for _, path := range []string{
			filepath.Dir(home), home, home + "/appcache", filepath.Dir(j.work), j.work, j.work + "/tmp",
			n.logs[0] + "/" + app, n.logs[0] + "/" + app + "/" + j.id,
		} {
			wantExit(t, j.run(), 0)
			n.link(target, path, yarn)
			j.run().MustFail(t, path, "symbolic link")
			wantEmpty(t, target)
			wantOwner(t, target, yarn, yarn, 0o777)
			testrig.Check(t, os.Remove(path))
		}
	})
}

func TestLinksInPlaceOfFilesAreReplaced(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		j := n.job("true")
		wantExit(t, j.run(), 0)
		victim := n.dir + "/victim"
		testrig.WriteFile(t, victim, "untouched", 0o666)
		testrig.Check(t, os.Chmod(victim, 0o666))
		for _, path := range []string{j.work + "/launch_container.sh", j.work + "/container_tokens", j.pidFile, j.pidFile + ".exitcode"} {
			n.link(victim, path, alice)
		}
		wantExit(t, j.run(), 0)
		wantText(t, "the victim", testrig.ReadFile(t, victim), "untouched")
		wantText(t, "the exit code", j.exitCode(), "0")

		n.link(victim, j.tokens, yarn)
		wantExit(t, j.run(), 5, "symbolic link")
	})
}

func TestOnlyTheNodeManagersDirectoriesAreGivenAway(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		for _, owner := range []int{0, bob} {
			home := n.mkdir(n.locals[0]+"/usercache/alice", owner, 0o755)
			wantExit(t, n.job("true").run(), 20, home, "belongs to uid")
			wantOwner(t, home, owner, owner, 0o755)
		}
	})
}

func TestRootsLinksAreFollowed(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		n.link("../"+filepath.Base(n.dir)+"/disk 0", n.dir+"/relative", 0)
		n.link(n.dir+"/disk1", n.dir+"/absolute", 0)
		n.link("loop", n.dir+"/loop", 0)
		n.locals = []string{n.dir + "/relative/local", n.dir + "/absolute/local"}
		j := n.job("true")
		wantExit(t, j.run(), 0)
		wantExit(t, n.call("alice", "alice", "3", j.work), 0)
		wantGone(t, j.work)
		wantExit(t, n.call("alice", "alice", "5", n.dir+"/loop"), 255)
	})
}
