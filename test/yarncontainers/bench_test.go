//go:build bench

package yarncontainers

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"
	"time"

	"accelgate/internal/testrig"
)

func TestBenchWaitingMemory(t *testing.T) {
	report := func(t *testing.T, kind string, j job, executor *testrig.Process) {
		time.Sleep(2 * time.Second)
		var kibibytes float64
		rollup := testrig.ReadFile(t, fmt.Sprintf("/proc/%d/smaps_rollup", executor.Pid()))
		for _, field := range regexp.MustCompile(`Private_(?:Clean|Dirty): +(\d+)`).FindAllStringSubmatch(rollup, -1) {
			size, err := strconv.ParseFloat(field[1], 64)
			testrig.Check(t, err)
			kibibytes += size
		}
		fmt.Printf("| executor: private memory while a %s job runs | %.2f MiB | at most 4 MiB |\n", kind, kibibytes/1024)
		j.release(t)
		wantExit(t, executor.Wait(), 0)
	}
	onDocker(t, map[string]func(*testing.T, *node){
		"docker": func(t *testing.T, n *node) {
			j := n.dockerJob(t, hold, nil)
			report(t, "Docker", j.job, j.startHeld(t, j.command(t)))
		},
		"runc": func(t *testing.T, n *node) {
			j := n.runcJob(t, hold)
			report(t, "runc", j.job, j.startHeld(t, j.command(t)))
		},
	})
}
