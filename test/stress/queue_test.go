package stress

import (
	"fmt"
	"math/rand/v2"
	"os"
	"syscall"
	"testing"
	"time"

	"accelgate/internal/testrig"
)

// Each job locks the device that it opened, which fails if another job has it at the time.
func TestTheQueueThroughKillsStopsAndLostLedgers(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host, marks, random := testrig.NewHost(t, 3, 0), testrig.Dir(t), rand.New(rand.NewPCG(1, 1))
		script := fmt.Sprintf(`set -- /dev/gpu?; exec flock --nonblock "%s/${1##*/}" sleep 0.05`, marks)
		const batch = 24
		for range max(rounds()/batch/4, 1) {
			jobs, killed := make([]*testrig.Process, batch), map[int]bool{}
			for i := range jobs {
				request := []string{"gpu:1", "gpu:2", "gpu=0+exclusive", "gpu:1+among=1-2"}[random.IntN(4)]
				jobs[i] = testrig.Start(t, host.Command(t, "run", "--wait", "--devices", request, "--", "sh", "-c", script))
			}
			for range batch / 2 {
				time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
				switch victim := random.IntN(batch); random.IntN(3) {
				case 0:
					killed[victim] = true
					jobs[victim].Stop(syscall.SIGKILL)
				case 1:
					jobs[victim].Signal(syscall.SIGSTOP)
					time.Sleep(200 * time.Millisecond)
					jobs[victim].Signal(syscall.SIGCONT)
				default:
					_ = os.Remove(host.StateDir + "/leases") // there may be none
				}
			}
			for i, job := range jobs {
				if result := job.Wait(); !killed[i] && result.Code != 0 {
					t.Error(result)
				}
			}
		}
		testrig.Eventually(t, "the killed jobs' leases to end", func() bool { return len(host.Leases(t)) == 0 })
	})
}
