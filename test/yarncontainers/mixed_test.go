package yarncontainers

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/yarn"
)

var long = flag.Bool("long", false, "run 200 mixed jobs, on two versions of Hadoop")

// With the web service on HTTPS the executor could infer nothing, so all that it knows comes from the class.
func TestMixedJobs(t *testing.T) {
	versions, count := []string{"3.4.2"}, 24
	if *long {
		versions, count = []string{"3.4.2", "3.5.0"}, 200
	}
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			testrig.Isolated(t, testrig.CurrentMode(), func(t *testing.T) {
				n := newNode(t, testrig.NewHost(t, 4, 4))
				n.Version = version
				n.UseClass(t)
				n.UseHTTPS(t)
				m := &mix{node: n, environments: n.startCluster(t), random: rand.New(rand.NewPCG(1, 2))}
				t.Run("queued, with kills", func(t *testing.T) { m.finishAll(t, m.queue(t, count/2, 0, 4)) })
				t.Run("queued across a restart", func(t *testing.T) { m.acrossRestart(t, count/2) })
				t.Run("under the device plugins", func(t *testing.T) {
					n.awaitNoContainer(t) // as in acrossRestart
					n.UsePlugins(t, map[string]string{"gpu": "yarn.io/gpu", "fpga": "yarn.io/fpga"})
					n.KillNodeManager()
					n.StartNodeManager(t)
					m.finishAll(t, m.queue(t, count/25+len(jobRuntimes), 1, 2))
				})
				n.awaitNoContainer(t)
				n.host.CheckNoLeases(t)
				t.Logf("%d jobs opened exactly their record, and %d of them were killed", m.checked, m.killed)
			})
		})
	}
}

var jobRuntimes = []string{"plain", "docker", "entry point", "runc"}

// mix submits jobs, and checks each against the NodeManager's record.
type mix struct {
	*node
	environments    map[string]map[string]string
	random          *rand.Rand
	checked, killed int
}

type mixedJob struct {
	*yarn.Application
	runtime     string
	gpus, fpgas int
	held        bool // it runs until it is released or killed
}

func (m *mix) submit(t *testing.T, j mixedJob) mixedJob {
	t.Helper()
	job := yarn.Job{GPUs: j.gpus, FPGAs: j.fpgas, Env: m.environments[j.runtime], Script: m.probeScript()}
	switch j.runtime {
	case "plain":
		job.Script = testrig.Probe(t)
		for _, device := range m.host.Devices {
			job.Script += " " + device.Path
		}
	case "entry point":
		job.Env, job.Command = entryPoint(m.environments["docker"]), strings.ReplaceAll(m.probeScript(), " ", ",")
	}
	if job.Script += "; echo ready"; j.held {
		job.Script += "; " + yarn.Hold
	}
	j.Application = m.Submit(t, job)
	return j
}

// queue submits jobs of each runtime in turn, with fewest to most devices in all. Every third is held, to be killed.
func (m *mix) queue(t *testing.T, count, fewest, most int) (jobs []mixedJob) {
	t.Helper()
	for i := range count {
		size := fewest + m.random.IntN(most-fewest+1)
		j := mixedJob{runtime: jobRuntimes[i%len(jobRuntimes)], gpus: m.random.IntN(size + 1)}
		j.fpgas, j.held = size-j.gpus, i%3 == 0 && j.runtime != "entry point"
		jobs = append(jobs, m.submit(t, j))
	}
	return jobs
}

// finishAll kills each held job once it runs, and returns the devices that the jobs had.
func (m *mix) finishAll(t *testing.T, jobs []mixedJob) (used []string) {
	t.Helper()
	isDue := func(j mixedJob) bool { return j.held && strings.Contains(j.Log("stdout"), "ready") }
	for len(jobs) > 0 {
		next := -1
		testrig.Eventually(t, "one of the jobs to run", func() bool {
			// Asking about an application is slow, and one with no log directory has not been launched.
			next = slices.IndexFunc(jobs, func(j mixedJob) bool {
				return isDue(j) || (exists(j.LogDir) || j.ID == jobs[0].ID) && j.Ended(t)
			})
			return next >= 0
		})
		j := jobs[next]
		if jobs = slices.Delete(jobs, next, next+1); isDue(j) {
			j.Kill(t)
			m.killed++
		} else if result := j.Wait(t); result.Code != 0 {
			t.Errorf("a %s job with %d GPUs and %d FPGAs failed: %s", j.runtime, j.gpus, j.fpgas, result)
			continue
		}
		used = append(used, m.check(t, j)...)
	}
	return used
}

// check wants a job to have opened the devices of the NodeManager's record and no others, and returns them.
func (m *mix) check(t *testing.T, j mixedJob) []string {
	t.Helper()
	m.checked++
	allocated := m.allocated(t, j.Application, j.gpus, j.fpgas)
	output := fmt.Sprintf("%s, %s\n%s%s", j.Container, j.runtime, j.Log("stdout"), j.Log("stdout.txt"))
	if j.runtime != "plain" {
		m.checkProbe(t, output, allocated...)
		return allocated
	}
	want := map[string]string{}
	for _, device := range m.host.Devices {
		if want[device.Path] = "refused"; slices.Contains(allocated, device.Name()) {
			want[device.Path] = "open"
		}
	}
	testrig.CheckVerdicts(t, output, want)
	return allocated
}

// Two jobs hold every device while the others queue, because a launch that is under way when the NodeManager
// is killed is lost whatever the executor. One of the two ends meanwhile, and the other outlives the queue.
func (m *mix) acrossRestart(t *testing.T, count int) {
	m.awaitNoContainer(t) // a NodeManager that is killed forgets the containers that it was about to remove
	kept := m.submit(t, mixedJob{runtime: "runc", gpus: 1, fpgas: 1, held: true})
	kept.WaitFor(t, "ready")
	ending := m.submit(t, mixedJob{runtime: "plain", gpus: 3, fpgas: 3, held: true})
	ending.WaitFor(t, "ready")
	jobs := m.queue(t, count-2, 1, 3)

	m.KillNodeManager()
	ending.Release(t)
	m.StartNodeManager(t)
	ending.Wait(t).Must(t)
	m.check(t, ending)
	used := m.finishAll(t, jobs)
	for _, device := range m.check(t, kept) {
		if slices.Contains(used, device) {
			t.Errorf("%s went to another job while %s had it", device, kept.Container)
		}
	}
	kept.Release(t)
	kept.Wait(t).Must(t)
}
