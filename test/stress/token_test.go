package stress

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"accelgate/internal/testrig"
)

// Members share a lock on the device that they see, and rivals need it alone, so a rival beside a member fails.
func TestMembersOfAHoldThroughItsReleaseAndKills(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host, marks, random := testrig.NewHost(t, 2, 0), testrig.Dir(t), rand.New(rand.NewPCG(2, 2))
		job := func(token, lock string, flags ...string) *testrig.Process {
			script := fmt.Sprintf(`set -- /dev/gpu?; echo "$@"; exec flock %s --nonblock "%s/${1##*/}" sleep 0.1`, lock, marks)
			command := host.Command(t, append(append([]string{"run"}, flags...), "--", "sh", "-c", script)...)
			command.Env = append(command.Environ(), "ACCELGATE_LEASE="+token)
			return testrig.Start(t, command)
		}
		joined := 0
		for range max(rounds()/12, 2) {
			token := strings.TrimSpace(host.Accelgate(t, "hold", "--devices", "gpu:1+among=1", "team").Must(t))
			rival := job("", "--exclusive", "--wait", "--devices", "gpu=1+exclusive")
			var members []*testrig.Process
			for i := range 6 {
				if members = append(members, job(token, "--shared", "--devices", "gpu=all")); i == 3 {
					testrig.Eventually(t, "a member to start", func() bool { return members[0].Output() != "" })
					members[1].Stop(syscall.SIGKILL)
				}
			}
			time.Sleep(time.Duration(random.IntN(60)) * time.Millisecond)
			host.Accelgate(t, "release", "team").Must(t)
			for i, member := range members {
				switch result := member.Wait(); {
				case result.Code == 0 && result.Stdout == "/dev/gpu1\n":
					joined++
				case i != 1 && (result.Stdout != "" || !strings.Contains(result.Stderr, "not the token of a live lease")):
					t.Error(result)
				}
			}
			rival.Wait().Must(t)
		}
		testrig.Eventually(t, "the leases to end", func() bool { return len(host.Leases(t)) == 0 })
		if joined == 0 {
			t.Error("no member ever ran")
		}
	})
}
