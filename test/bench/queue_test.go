//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"accelgate/internal/grant/lease"
	"accelgate/internal/testrig"
)

func TestQueueThroughput(t *testing.T) {
	bench(t, func(t *testing.T) {
		const jobs, slots = 200, 8
		host, log := ownHost(t, slots), newLog(t)
		// Each job is submitted by a command of its own that waits for it, as from a script.
		submitAll := func(command func() *exec.Cmd) func() {
			return func() {
				commands := make([]*exec.Cmd, jobs)
				for i := range commands {
					commands[i] = command()
					commands[i].Stderr = log
					testrig.Check(t, commands[i].Start())
				}
				for _, command := range commands {
					testrig.Check(t, command.Wait())
				}
			}
		}
		spooler := func(args ...string) *exec.Cmd {
			command := exec.Command(testrig.Tool(t, "tsp"), args...)
			command.Env = append(os.Environ(), "TS_SOCKET=/run/spooler")
			return command
		}
		testrig.Finish(t, spooler("-S", strconv.Itoa(slots))).Must(t)
		defer testrig.Finish(t, spooler("-K"))
		all := []*contender{
			{name: "task-spooler", work: submitAll(func() *exec.Cmd { return spooler("-f", "-n", "sleep", "0.2") })},
			{name: "accelgate run --wait", work: submitAll(func() *exec.Cmd {
				return host.Command(t, "run", "--wait", "--devices", "gpu:1", "--", "sleep", "0.2")
			})},
		}
		race(3, all...)
		table("200 jobs of 0.2 s on 8 GPUs", all...)
		goal("the queue's ratio to task-spooler", all[1].ratio(all[0]), 1.25)
	})
}

// processorTime adds up what all threads of the processes have run for.
func processorTime(t *testing.T, processes []*testrig.Process) (total time.Duration) {
	for _, process := range processes {
		threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", process.Pid()))
		testrig.Check(t, err)
		for _, thread := range threads {
			nanoseconds, err := strconv.ParseInt(strings.Fields(testrig.ReadFile(t, thread))[0], 10, 64)
			testrig.Check(t, err)
			total += time.Duration(nanoseconds)
		}
	}
	return total
}

func privateMiB(t *testing.T, pid int) (total float64) {
	rollup := testrig.ReadFile(t, fmt.Sprintf("/proc/%d/smaps_rollup", pid))
	for _, match := range regexp.MustCompile(`Private_(?:Clean|Dirty): +(\d+) kB`).FindAllStringSubmatch(rollup, -1) {
		kibibytes, err := strconv.ParseFloat(match[1], 64)
		testrig.Check(t, err)
		total += kibibytes / 1024
	}
	return total
}

func TestIdleWaiters(t *testing.T) {
	bench(t, func(t *testing.T) {
		const count, window = 1000, time.Minute
		calm, crowded, rootfs, log := ownHost(t, 9), ownHost(t, 9), testrig.Busybox(t), newLog(t)
		for _, host := range []*testrig.Host{calm, crowded} {
			host.Accelgate(t, "hold", "--devices", "gpu:8", "all").Must(t)
		}
		cfg, _ := loadConfig(t, crowded)
		var waiters []*testrig.Process
		for len(waiters) < count {
			for range 20 {
				waiters = append(waiters, testrig.Start(t, crowded.Command(t, "run", "--wait", "--devices", "gpu:1+among=1-8", "--", "true")))
			}
			testrig.Eventually(t, "them to queue", func() bool {
				ledger, err := lease.Read(cfg)
				return err == nil && len(ledger.Turns()) == len(waiters)
			})
		}
		time.Sleep(window + 10*time.Second) // until each has looked once at the finished queue
		before := processorTime(t, waiters)
		time.Sleep(window)
		goal("what 1,000 idle waiters use of a core, in percent,", 100*float64(processorTime(t, waiters)-before)/float64(window), 1)
		var private []float64
		for _, waiter := range waiters {
			private = append(private, privateMiB(t, waiter.Pid()))
		}
		goal("a waiter's private memory, in MiB,", median(private), 3)

		run := func(name string, host *testrig.Host) *contender {
			return &contender{name: name, work: func() { must(t, log, host.Command(t, "run", "--devices", "gpu:1+among=0", "--", "true")) }}
		}
		container := func(name string, host *testrig.Host) *contender {
			return byWrapper(t, host, rootfs, "ACCELGATE_DEVICES=gpu:1+among=0").timed(t, name)
		}
		for title, start := range map[string]func(string, *testrig.Host) *contender{"accelgate run": run, "a container": container} {
			all := []*contender{start("no queue", calm), start("1,000 waiters for other devices", crowded)}
			race(*rounds/4, all...)
			table("an unrelated start: "+title, all...)
			goal("its ratio to a start with no queue", all[1].ratio(all[0]), 1.2)
		}
	})
}
