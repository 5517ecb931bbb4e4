package leases

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"accelgate/internal/cli/status"
	"accelgate/internal/testrig"
)

// sharedServerTables returns the set-up that the manual recommends.
func sharedServerTables(t *testing.T) string {
	return regexp.MustCompile("(?s)```toml\n(.*?)```").FindStringSubmatch(testrig.ReadFile(t, testrig.Root(t)+"/docs/sharing.md"))[1]
}

// Each host job fails if another is on its GPU, and notes which it could open.
const hostJob = `gpu=$("$0" $2 | sed -n 's|^/dev/\(gpu[0-9]*\): open|\1|p'); mkdir "$1/$gpu" && sleep 0.2 && rmdir "$1/$gpu" && echo $gpu`

func TestASharedServerThroughEngineRestarts(t *testing.T) {
	testrig.Isolated(t, testrig.V1, func(t *testing.T) {
		testrig.UseEngines(t, testrig.Current)
		host := testrig.NewHost(t, 8, 0)
		host.Tables = sharedServerTables(t)
		host.Save(t)
		docker, claims := testrig.StartConfiguredDocker(t), testrig.Dir(t)
		testrig.Run(t, "chmod", "777", claims).Must(t)
		docker.Import(t, "busybox", testrig.Busybox(t))
		services := map[string][]string{
			"pinned0":  {"--runtime", "accelgate", "-e", "ACCELGATE_DEVICES=gpu=0+exclusive", "--label", "accelgate.owner=ops"},
			"pinned1":  {"--gpus", "device=1"},
			"count0":   {"--runtime", "accelgate", "-e", "ACCELGATE_DEVICES=gpu:2+keep=5m"},
			"count1":   {"--runtime", "accelgate", "--gpus", "device=gpu:1+keep=5m"},
			"exporter": {"--runtime", "accelgate", "--annotation", "accelgate.devices=gpu=all+monitor"},
		}
		opened := map[string][]string{}
		probe := func(name string) []string {
			output := docker.Call(t, append([]string{"exec", name}, host.Probe()...)...).Must(t)
			return openedIn(host, output)
		}
		for name, flags := range services {
			docker.Call(t, slices.Concat([]string{"run", "--detach", "--restart", "always", "--stop-timeout", "0", "--network", "none", "--name", name},
				flags, []string{"busybox", "sleep", "7200"})...).Must(t)
			opened[name] = probe(name)
		}
		taken := slices.Concat(opened["pinned0"], opened["pinned1"], opened["count0"], opened["count1"])
		if slices.Sort(taken); len(slices.Compact(slices.Clone(taken))) != 5 || len(opened["exporter"]) != 8 {
			t.Fatalf("the services opened %q", opened)
		}
		// With docker_counts, two such containers do not pile up on GPU 0.
		if got := openedIn(host, docker.Run(t, append([]string{"--gpus", "2", "busybox"}, host.Probe()...)...).Must(t)); len(got) != 2 ||
			slices.Contains(taken, got[0]) || slices.Contains(taken, got[1]) {
			t.Errorf("--gpus 2 opened %q beside %q", got, taken)
		}
		docker.Run(t, "--runtime", "accelgate", "-e", "ACCELGATE_DEVICES=gpu=all+monitor", "busybox", "true").MustFail(t, "never read from")
		if !slices.ContainsFunc(statusOf(t, host).Leases, func(l *status.Lease) bool {
			return l.Name == "pinned0" && l.Engine == "docker" && l.User == "ops" && l.Pid > 1
		}) {
			t.Errorf("status does not know the service:\n%s", host.Accelgate(t, "status"))
		}

		var jobs []*testrig.Process
		for restart := range 10 {
			for user := range 9 {
				command := host.Command(t, "run", "--wait", "--devices", "gpu:1", "--", "sh", "-c", hostJob,
					testrig.Probe(t), claims, strings.Join(host.Probe()[1:], " "))
				command.Env = append(command.Env, fmt.Sprint("SUDO_UID=", 4200+user%3), "SUDO_GID=4200")
				jobs = append(jobs, testrig.Start(t, command))
			}
			docker.Stop(syscall.SIGTERM)
			docker.Start(t)
			for name := range services {
				if got := probe(name); !slices.Equal(got, opened[name]) {
					t.Fatalf("after restart %d, %s opens %q in place of %q", restart+1, name, got, opened[name])
				}
			}
		}
		for _, job := range jobs {
			if gpu := strings.Fields(job.Wait().Must(t)); len(gpu) != 1 || slices.Contains(taken, gpu[0]) {
				t.Errorf("a job opened %q, and the services have %q", gpu, taken)
			}
		}
		for user := range 3 {
			if usage := usageOf(t, host)[fmt.Sprint(4200+user)]; usage.Jobs != 30 {
				t.Errorf("the usage of a user with 30 jobs is %+v", usage)
			}
		}
	})
}

func TestAContainerQueuesThroughRun(t *testing.T) {
	testrig.Isolated(t, testrig.V1, func(t *testing.T) {
		host, docker := testrig.NewHost(t, 2, 0), testrig.StartConfiguredDocker(t)
		docker.Import(t, "busybox", testrig.Busybox(t))
		hold(t, host, "--devices", "gpu:2", "first")
		waiter := testrig.Start(t, host.Command(t, append([]string{"run", "--wait", "--devices", "gpu:1", "--",
			"docker", "run", "--rm", "--network", "none", "--runtime", "accelgate", "-e", "ACCELGATE_LEASE", "busybox"}, host.Probe()...)...))
		testrig.Eventually(t, "it to wait", func() bool { return waiter.Errors() != "" })
		host.Accelgate(t, "release", "first").Must(t)
		host.CheckProbe(t, waiter.Wait().Must(t), "gpu1")
		host.CheckNoLeases(t)
	})
}
