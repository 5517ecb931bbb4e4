package run_test

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"accelgate/internal/testrig"
)

const alice = 4100

// admit gives alice an account and the packaged sudoers rule, for this test only.
func admit(t *testing.T, h host) (home string) {
	home = testrig.Dir(t) + "/alice"
	testrig.Check(t, os.Mkdir(home, 0o700))
	testrig.Check(t, os.Chown(home, alice, alice))
	hostname, err := os.Hostname()
	testrig.Check(t, err)
	for file, lines := range map[string]string{
		"/etc/passwd": "alice:*:4100:4100::" + home + ":/bin/sh\n",
		"/etc/group":  "alice:x:4100:\naccelgate:x:4101:alice\n",
		"/etc/hosts":  "127.0.0.1 " + hostname + "\n",
	} {
		testrig.WriteFile(t, file, lines+testrig.ReadFile(t, file), 0o644)
	}
	testrig.WriteFile(t, "/etc/sudoers", testrig.ReadFile(t, testrig.Root(t)+"/packaging/examples/sudoers"), 0o440)
	testrig.Overlay(t, "/usr")
	testrig.CopyFile(t, testrig.Program(t, "accelgate"), "/usr/bin/accelgate")
	for _, device := range h.Devices {
		testrig.Check(t, os.Chmod(device.Path, 0o600))
	}
	return home
}

func asAlice(t *testing.T, dir, script string) testrig.Result {
	command := exec.Command("sh", "-c", script)
	command.Dir, command.Env = dir, []string{"PATH=/usr/bin:/bin"}
	command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: alice, Gid: alice, Groups: []uint32{alice + 1}}}
	return testrig.Finish(t, command)
}

func TestUnderSudo(t *testing.T) {
	const run = "sudo -n accelgate run "
	onV2(t, func(t *testing.T, h host) {
		home := admit(t, h)
		closed := testrig.Dir(t) + "/closed"
		testrig.Check(t, os.Mkdir(closed, 0o700))
		testrig.WriteFile(t, closed+"/secret.toml", "hunter2 = 1", 0o644)
		testrig.WriteFile(t, closed+"/program", "#!/bin/sh\n", 0o755)

		t.Run("the command is the caller's", func(t *testing.T) {
			output := asAlice(t, home, run+`--devices gpu=1 -- sh -c '
				echo who: $(id -un) $(id -Gn) $HOME $USER $LOGNAME $PWD $SUDO_UID; touch mine
				grep -E "^(Uid|CapEff|CapPrm)" /proc/self/status | tr "\t" " "
				echo terminal: $(script -qc "test -t 0 && echo made" /dev/null </dev/null)
				`+testrig.Probe(t)+` /dev/gpu0 /dev/gpu1'`).Must(t)
			testrig.CheckVerdicts(t, output, map[string]string{
				"who": "alice alice accelgate " + home + " alice alice " + home, "Uid": "4100 4100 4100 4100",
				"CapEff": "0000000000000000", "CapPrm": "0000000000000000", "terminal": "made",
				"/dev/gpu0": "absent", "/dev/gpu1": "open",
			})
			if status := asAlice(t, home, run+"--devices gpu:1 -- accelgate status").Must(t); !strings.Contains(status, "alice") {
				t.Errorf("the lease is not alice's:\n%s", status)
			}
		})
		t.Run("she is no monitor", func(t *testing.T) {
			h.Tables = "[policy]\nallow_monitor = true"
			h.Save(t)
			asAlice(t, home, run+"--devices gpu=all+monitor -- true").MustFail(t, "not for users of sudo")
			h.Accelgate(t, "run", "--devices", "gpu=all+monitor", "--", "true").Must(t)
			if log := testrig.ReadFile(t, h.StateDir+"/audit.log"); !strings.Contains(log, `"event":"monitor"`) {
				t.Errorf("root's monitor is not logged:\n%s", log)
			}
		})
		t.Run("her umask applies only to the command", func(t *testing.T) {
			asAlice(t, home, "umask 777; "+run+"--devices gpu:1 -- accelgate status").Must(t)
		})
		t.Run("she can open the terminal that sudo makes", func(t *testing.T) {
			testrig.WriteFile(t, "/etc/sudoers", "Defaults use_pty\n"+testrig.ReadFile(t, "/etc/sudoers"), 0o440)
			// At the end of its input, script would type an end-of-file character, which sudo may echo. This pipe never ends.
			output := asAlice(t, home, `mkfifo keys; script -qec "`+run+`--devices gpu:1 -- sh -c 'echo logged >/dev/stderr'" /dev/null <>keys`)
			equal(t, "the output", strings.TrimSpace(output.Must(t)), "logged")
		})
		t.Run("she keeps her environment, and cannot read root's files into it", func(t *testing.T) {
			script := "export VIRTUAL_ENV=/hers; env -0 >job.env; " + run + "--env-file job.env --devices none -- printenv VIRTUAL_ENV"
			equal(t, "the variable", asAlice(t, home, script).Must(t), "/hers\n")
			for _, file := range []string{closed + "/secret.toml", "/proc/1/environ", "/proc/self/environ"} {
				asAlice(t, home, run+"--env-file "+file+" --devices none -- env").MustFail(t, "permission denied")
			}
		})
		t.Run("she cancels only her own", func(t *testing.T) {
			h.Accelgate(t, "hold", "--devices", "gpu:1", "--user", "bob", "bobs").Must(t)
			h.Accelgate(t, "hold", "--devices", "gpu:1", "--user", "alice", "hers").Must(t)
			for _, args := range []string{"bobs", "--user bob", "--devices gpu=1"} {
				asAlice(t, home, "sudo -n accelgate cancel "+args).MustFail(t, "only your own")
			}
			asAlice(t, home, "touch own.toml; sudo -n accelgate cancel hers --config own.toml").MustFail(t, "cannot replace the host's config")
			asAlice(t, home, "sudo -n accelgate cancel --devices gpu=all").Must(t)
			if left := h.Leases(t); len(left) != 1 || left[0].Container != "bobs" {
				t.Errorf("the leases are %+v", left)
			}
			h.Accelgate(t, "release", "bobs").Must(t)
		})
		t.Run("without sudo", func(t *testing.T) {
			asAlice(t, home, "accelgate run --devices gpu=0 -- true").MustFail(t, "sudo accelgate run")
		})
		t.Run("closed directories stay closed", func(t *testing.T) {
			for _, args := range []string{"--devices none -- NAME", "--config NAME --devices none -- true"} {
				said := map[string]bool{}
				for _, name := range []string{closed + "/secret.toml", closed + "/program", closed + "/absent.toml"} {
					result := asAlice(t, home, run+strings.Replace(args, "NAME", name, 1))
					result.MustFail(t, name)
					said[strings.Replace(result.Stderr, name, "NAME", 1)] = true
				}
				if len(said) != 1 {
					t.Errorf("the answers tell the files apart: %v", said)
				}
			}
		})
		t.Run("the host's policy cannot be replaced", func(t *testing.T) {
			empty := testrig.Dir(t) + "/empty.toml"
			testrig.WriteFile(t, empty, "", 0o644)
			asAlice(t, home, run+"--config "+h.Config+" --devices none -- true").Must(t)
			refuseOthers := func() {
				for _, path := range []string{empty, "own.toml", "/proc/self/cwd/own.toml", "/etc/passwd"} {
					asAlice(t, home, "touch own.toml; "+run+"--config "+path+" --devices none -- true").
						MustFail(t, "cannot replace the host's config")
				}
			}
			testrig.Check(t, os.Remove(h.Config))
			refuseOthers()
			h.Save(t)
			refuseOthers()
		})
		t.Run("the host's config must be trusted, and is not quoted", func(t *testing.T) {
			defer h.Save(t)
			testrig.Check(t, os.Chmod(h.Config, 0o666))
			asAlice(t, home, run+"--devices none -- true").MustFail(t, "writable by group or others")
			testrig.Check(t, os.Remove(h.Config))
			testrig.WriteFile(t, h.Config, "hunter2 = 1", 0o600)
			if result := asAlice(t, home, run+"--devices none -- true"); result.Code != 1 || strings.Contains(result.Stderr, "hunter2") {
				t.Errorf("want a refusal that quotes nothing: %s", result)
			}
			testrig.Check(t, os.Remove(h.Config))
		})
		t.Run("an unidentified caller is not root", func(t *testing.T) {
			for _, variables := range []string{"SUDO_USER=alice", "SUDO_UID=4100", "SUDO_UID=-1 SUDO_GID=1", "SUDO_UID=4294967295 SUDO_GID=1"} {
				command := h.script(t, "none", "true")
				command.Env = append(command.Env, strings.Fields(variables)...)
				testrig.Finish(t, command).MustFail(t, "who called is unknown")
			}
			command := h.script(t, "none", "id -u; id -G")
			command.Dir, command.Env = closed, append(command.Env, "SUDO_UID=4200", "SUDO_GID=4201")
			equal(t, "a caller with no account", testrig.Finish(t, command).Must(t), "4200\n4201\n")
		})
	})
}
