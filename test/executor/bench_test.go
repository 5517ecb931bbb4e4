//go:build bench

package executor_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"accelgate/internal/testrig"
)

var rounds = flag.Int("rounds", 300, "rounds of the short calls; deletion gets a sixtieth")

// medians runs the contenders in turn, round after round. Each prepares its own command, untimed.
func medians(t *testing.T, rounds int, contenders ...func() *exec.Cmd) []float64 {
	times := make([][]float64, len(contenders))
	for round := range rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			command := contenders[i]()
			start := time.Now()
			testrig.Check(t, command.Run())
			times[i] = append(times[i], time.Since(start).Seconds()*1000)
		}
	}
	var milliseconds []float64
	for _, sample := range times {
		slices.Sort(sample)
		milliseconds = append(milliseconds, sample[len(sample)/2])
	}
	return milliseconds
}

func row(work string, value, goal float64, unit, detail string) {
	verdict := "met"
	if value > goal {
		verdict = "MISSED"
	}
	fmt.Printf("| %s | %.2f%s | at most %g%s: %s | %s |\n", work, value, unit, goal, unit, verdict, detail)
}

func TestBenchShortCalls(t *testing.T) {
	testrig.Static(t, "./testdata/programs/empty")
	onEachCgroupVersion(t, 8, 0, func(t *testing.T, n *deviceNode) {
		empty := testrig.Static(t, "./testdata/programs/empty")
		j := n.deviceJob(untilReleased).without("gpu", "1,2,3,4,5,6,7")
		j.start()
		pid := strconv.Itoa(j.pid())
		ms := medians(t, *rounds,
			func() *exec.Cmd { return asYarn(empty) },
			func() *exec.Cmd { return n.command("alice", "alice", "2", pid, "0") },
			func() *exec.Cmd { return n.command(n.deviceJob("").moduleArgs("gpu", "0,2,3,4,5,6,7")...) })
		for i, work := range []string{"signal", "`--module-gpu`, 7 of 8 denied"} {
			row(fmt.Sprintf("executor: %s, cgroup %s", work, testrig.CurrentMode()), ms[i+1]-ms[0], 2, " ms",
				fmt.Sprintf("%.2f ms; an empty static Go program %.2f ms", ms[i+1], ms[0]))
		}
	})
}

func TestBenchDelete(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		tree := n.mkdir(n.dir+"/home", alice, 0o755) + "/tree"
		plant := func() {
			n.mkdir(tree, alice, 0o755)
			for i := range 1000 {
				dir := n.mkdir(fmt.Sprint(tree, "/", i), alice, 0o755)
				for file := range 100 {
					testrig.Check(t, unix.Mknod(fmt.Sprint(dir, "/", file), unix.S_IFREG|0o644, 0))
				}
			}
			disk, err := os.Open(tree)
			testrig.Check(t, err)
			testrig.Check(t, errors.Join(unix.Syncfs(int(disk.Fd())), disk.Close()))
		}
		ms := medians(t, max(1, *rounds/60),
			func() *exec.Cmd { plant(); return exec.Command("rm", "-rf", tree) },
			func() *exec.Cmd { plant(); return n.command("alice", "alice", "3", tree) })
		wantGone(t, tree)
		row("executor: deleting 100,000 files in 1,000 directories", ms[1]/ms[0], 0.7, "×", fmt.Sprintf("%.0f ms; `rm -rf` %.0f ms", ms[1], ms[0]))
	})
}

// mebibytes adds up fields of a file in /proc/PID. It is 0 once the process has ended.
func mebibytes(pid int, file string, fields ...string) (sum float64) {
	content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	for line := range strings.Lines(string(content)) {
		if words := strings.Fields(line); len(words) == 3 && slices.Contains(fields, words[0]) {
			kibibytes, _ := strconv.ParseFloat(words[1], 64)
			sum += kibibytes / 1024
		}
	}
	return sum
}

func TestBenchMemory(t *testing.T) {
	testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) {
		n := newDeviceNode(t, 2, 0)
		for _, cores := range []string{"2", "256"} {
			j := n.deviceJob(untilReleased).without("gpu", "1")
			executor := j.startBy(n.after("export GOMAXPROCS="+cores, j.args()...))
			waitForSmallWaiter(t, executor.Pid())
			time.Sleep(time.Second)
			row("executor: private memory of the only one waiting, started for "+cores+" cores",
				mebibytes(executor.Pid(), "smaps_rollup", "Private_Clean:", "Private_Dirty:"), 2, " MiB",
				fmt.Sprintf("%.2f MiB of it written", mebibytes(executor.Pid(), "smaps_rollup", "Private_Dirty:")))
			j.release()
			wantExit(t, executor.Wait(), 0)
		}

		executor := testrig.Start(t, n.after("ulimit -n 1024", "alice", "alice", "3", deepTree(n.node, 100_000)))
		var peak float64
		for ; !executor.Ended(); time.Sleep(5 * time.Millisecond) {
			peak = max(peak, mebibytes(executor.Pid(), "status", "VmHWM:"))
		}
		wantExit(t, executor.Wait(), 0)
		row("executor: peak memory, deleting 100,000 levels", peak, 64, " MiB", "with 1,024 descriptors")
	})
}
