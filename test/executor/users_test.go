package executor_test

import (
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

func TestRefusedUsers(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		n.configure("allowed.system.users=root,toor,hdfs\n")
		for name, reason := range map[string]string{
			"root": "never run as root", "toor": "never run as root", "hdfs": "banned", "yarn": "banned",
			"service": "min.user.id", "nemo": "not known", "0": "not known", "64201": "not known",
			"minusone": "4294967295", "": "not a user name", "-s": "not a user name", "alice\nroot": "not a user name",
		} {
			j := n.job("echo ran")
			j.runAs = name
			result := j.run()
			wantExit(t, result, 255, reason)
			wantText(t, "the output", said(result.Stdout), "")
			wantExit(t, n.call(name, "alice", "2", "99999", "0"), 255, reason)
		}
		wantEmpty(t, n.locals[0]+"/usercache")

		n.configure("allowed.system.users= service \nbanned.users=bob\n")
		wantExit(t, n.call("service", "service", "5", "/"), 0)
		wantExit(t, n.call("hdfs", "hdfs", "5", "/"), 0)
		wantExit(t, n.call("bob", "bob", "5", "/"), 255, "banned")
	})
}

// TestUsersFromNSS has accounts that only an NSS module knows, as with LDAP or SSSD.
func TestUsersFromNSS(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		testrig.WriteFile(t, "/var/lib/extrausers/passwd", "carol:x:64501:64501::/:/bin/sh\nalice:x:64502:64501::/:/bin/sh\n", 0o644)
		testrig.WriteFile(t, "/var/lib/extrausers/group", "remote:x:64600:carol,alice\ncluster:x:64100:\n", 0o644)
		testrig.WriteFile(t, n.cfg, strings.Replace(groupKey, "hadoop", "cluster", 1), 0o400)
		ids := func(name, directory string) string {
			j := n.job("echo $(id -u) $(id -G)")
			j.runAs, j.user, j.work = name, directory, strings.Replace(j.work, "alice", directory, 1)
			j.app = "application_1_" + strings.TrimLeft(j.id[len(j.id)-3:], "0")
			return said(j.run().Must(t))
		}
		testrig.WriteFile(t, "/etc/nsswitch.conf", "passwd: files extrausers\ngroup: files extrausers\n", 0o644)
		wantText(t, "carol", ids("carol", "carol"), "64501 64501 64600\n")
		wantText(t, "alice", ids("alice", "alice"), "64201 64201 64300 64600\n")

		testrig.WriteFile(t, "/etc/nsswitch.conf", "passwd: extrausers files\ngroup: extrausers files\n", 0o644)
		wantText(t, "the directory's alice", ids("alice", "other"), "64502 64501 64300 64600\n")
	})
}
