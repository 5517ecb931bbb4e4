//go:build vm

package guest

import (
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

func TestBootedSudoersRuleGivesRunAndNothingElse(t *testing.T) {
	machine(t)
	as := func(user, command string) testrig.Result {
		return testrig.Run(t, "runuser", "-u", user, "--", "sh", "-c", command)
	}
	testrig.Run(t, "visudo", "--check", "--strict").Must(t)

	job := as("alice", "sudo -n accelgate run --wait --devices gpu=1 -- sh -c 'id -un; /mnt/probe /dev/gpu0 /dev/gpu1'").Must(t)
	if !strings.HasPrefix(job, "alice\n") {
		t.Errorf("the job is not alice's:\n%s", job)
	}
	testrig.CheckVerdicts(t, job, map[string]string{"/dev/gpu0": "absent", "/dev/gpu1": "open"})
	testrig.CheckVerdicts(t, as("alice", "/mnt/probe /dev/gpu1").Must(t), map[string]string{"/dev/gpu1": "permission denied"})

	for _, other := range []string{"accelgate drain gpu=0", "accelgate setup --undo", "accelgate --config /tmp/own.toml run -- true", "true"} {
		as("alice", "sudo -n "+other).MustFail(t, "password is required")
	}
	as("bob", "sudo -n accelgate run --devices gpu=0 -- true").MustFail(t, "password is required")
	as("alice", "sudo -n SUDO_UID=0 accelgate run --devices gpu=0 -- true").MustFail(t, "not allowed to set")
	as("alice", "sudo -n -E accelgate run --devices gpu=0 -- true").MustFail(t, "not allowed to preserve")
	as("alice", "touch /tmp/own.toml; sudo -n accelgate run --config /tmp/own.toml --devices none -- true").MustFail(t, "/tmp")
}
