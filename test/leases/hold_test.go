package leases

import (
	"encoding/json"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"accelgate/internal/cli/status"
	"accelgate/internal/testrig"
)

func hold(t *testing.T, host *testrig.Host, args ...string) (token string) {
	t.Helper()
	output := host.Accelgate(t, append([]string{"hold"}, args...)...).Must(t)
	wantAll(t, output, `\A[A-Z2-7]{26,}\n\z`)
	return strings.TrimSpace(output)
}

func withEnv(variables ...string) func(*testrig.Bundle) {
	return func(b *testrig.Bundle) { b.Setenv(variables...) }
}

func TestAContainerJoinsAHoldByItsToken(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		eachContainerWay(t, 3, func(t *testing.T, w way) {
			token := "ACCELGATE_LEASE=" + hold(t, w.host, "--devices", "gpu:2,fpga:1", "--user", "alice", "demo")
			w.host.Accelgate(t, "hold", "--devices", "gpu:1", "demo").MustFail(t, `"demo" is in use`)
			one := w.prepare(t, "gpu:1", withEnv(token))()
			one.has(t, "gpu2")
			w.prepare(t, "gpu=0", withEnv(token))().Wait().MustFail(t, "gpu=0 is not in the lease")

			w.host.Tables = "[policy]\naccept_env = false"
			w.host.Save(t)
			whole := w.prepare(t, "", withEnv(token, "NVIDIA_VISIBLE_DEVICES=all"))()
			whole.has(t, "gpu1", "gpu2", "fpga0")
			if member := statusOf(t, w.host).Leases[2]; member.Joins != "demo" || member.User != "alice" {
				t.Errorf("the member is %+v", member)
			}
			whole.end(t)

			w.host.Accelgate(t, "release", "demo").Must(t)
			w.host.Accelgate(t, "release", "demo").Must(t)
			w.prepare(t, "", withEnv(token))().Wait().MustFail(t, "not the token of a live lease")
			way{host: w.host}.start(t, "gpu=all", "gpu0", "gpu1") // the first member still has the third
		})
	})
}

func TestAHoldWaitsItsTurn(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host := testrig.NewHost(t, 1, 0)
		hold(t, host, "--devices", "gpu:1", "first")
		host.Accelgate(t, "hold", "--devices", "gpu:1", "--wait=50ms", "impatient").MustFail(t, "gave up waiting")
		second := testrig.Start(t, host.Command(t, "hold", "--devices", "gpu:1", "--wait", "second"))
		testrig.Eventually(t, "a place in the queue", func() bool { return len(statusOf(t, host).Queue) == 1 })
		host.Accelgate(t, "release", "first").Must(t)
		second.Wait().Must(t)
		if leases := host.Leases(t); len(leases) != 1 || leases[0].Container != "second" {
			t.Errorf("after its command has ended, the leases are %+v", leases)
		}
	})
}

func TestRunsNest(t *testing.T) {
	testrig.EachMode(t, func(t *testing.T) {
		host, program := testrig.NewHost(t, 3, 0), testrig.Program(t, "accelgate")
		nested := func(outer, inner string) testrig.Result {
			// sudo would drop the token, so the cgroup has to tell.
			args := []string{"run", "--devices", outer, "--", "env", "-u", "ACCELGATE_LEASE", program, "run", "--wait", "--devices", inner, "--"}
			return host.Accelgate(t, append(append(args, testrig.Probe(t)), host.Probe()[1:]...)...)
		}
		host.CheckProbe(t, nested("gpu:2", "gpu:1").Must(t), "gpu2")
		host.CheckProbe(t, nested("gpu:3", "gpu=1").Must(t), "gpu1")
		host.CheckProbe(t, nested("gpu=0,1", "gpu=all").Must(t), "gpu0", "gpu1")
		nested("gpu:1", "gpu=0").MustFail(t, "gpu=0 is not in the lease that is joined, which has gpu=2")
		nested("none", "gpu:1").MustFail(t, "inside another accelgate run, which has no devices")
		host.CheckNoLeases(t)
	})
}

func TestCancelStopsHoldersTheirMembersAndWaiters(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		eachContainerWay(t, 2, func(t *testing.T, w way) {
			// As process 1 of its container, a command with no handler would last until SIGKILL.
			handlesTerm := func(b *testrig.Bundle) {
				b.Spec.Process.Args[2] = strings.Replace(b.Spec.Process.Args[2], "exec sleep 1000", "trap exit TERM; sleep 1000 & wait", 1)
			}
			member := w.prepare(t, "", handlesTerm, withEnv("ACCELGATE_LEASE="+hold(t, w.host, "--devices", "gpu:1", "--user", "alice", "demo")))()
			member.has(t, "gpu1")
			container := w.prepare(t, "gpu:1", handlesTerm)()
			container.has(t, "gpu0")
			first, second := queue(t, w.host, "gpu:1", "--name", "first"), queue(t, w.host, "gpu:1")

			w.host.Accelgate(t, "cancel", "run-").MustFail(t, "matches 2")
			w.host.Accelgate(t, "cancel", "nobody").MustFail(t, "no holder or waiter")
			testrig.Check(t, syscall.Kill(first.Pid(), syscall.SIGSTOP))
			wantAll(t, w.host.Accelgate(t, "cancel", "first").Must(t), `^cancelled job "run-`)
			first.Wait().MustFail(t, "terminated")

			w.host.Accelgate(t, "cancel", "--user", "alice").Must(t)
			member.Wait()
			second.has(t, "gpu1")
			w.host.Accelgate(t, "cancel", container.bundle.ID[:6]).Must(t)
			w.host.Accelgate(t, "cancel", "--devices", "gpu=1").Must(t)
			w.host.CheckNoLeases(t)
			wantAll(t, testrig.ReadFile(t, w.host.StateDir+"/audit.log"), `"event":"cancel".*"reason":"cancelled by root"`)
		})
	})
}

func TestCancelKillsAHolderThatIgnoresIt(t *testing.T) {
	t.Parallel()
	testrig.Isolated(t, testrig.V1, func(t *testing.T) {
		host := testrig.NewHost(t, 2, 0)
		containerWay(t, host, host.ByWrapper(t)).start(t, "gpu:1", "gpu1")
		deaf := job{Process: testrig.Start(t, host.Command(t, "run", "--devices", "gpu:1", "--", "sh", "-c", "trap '' TERM; echo ready; sleep 1000"))}
		deaf.runs(t)
		host.Accelgate(t, "cancel", "--devices", "gpu=all").Must(t)
		host.CheckNoLeases(t)
	})
}

func TestATimeLimitEndsARunAndItsContainer(t *testing.T) {
	t.Parallel()
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host := testrig.NewHost(t, 1, 0)
		host.Tables = "[allocation]\nmax_time = '3s'"
		host.Save(t)
		host.Accelgate(t, "run", "--time", "1h", "--devices", "gpu:1", "--", "true").MustFail(t, "over allocation.max_time")
		if result := host.Accelgate(t, "run", "--time", "100ms", "--devices", "gpu:1", "--", "sleep", "1000"); result.Code != 124 {
			t.Error(result)
		}
		run := testrig.Start(t, host.Command(t, "run", "--devices", "gpu:1", "--", "sh", "-c", "echo $ACCELGATE_LEASE; sleep 1000"))
		testrig.Eventually(t, "the token", func() bool { return strings.HasSuffix(run.Output(), "\n") })
		member := containerWay(t, host, host.ByWrapper(t)).prepare(t, "", withEnv("ACCELGATE_LEASE="+strings.TrimSpace(run.Output())))()
		run.Wait().MustFail(t, "its time limit of 3s has passed")
		member.Wait()
		host.CheckNoLeases(t)
	})
}

func usageOf(t *testing.T, host *testrig.Host, args ...string) map[string]status.UserUsage {
	var usage status.Usage
	testrig.Check(t, json.Unmarshal([]byte(host.Accelgate(t, append([]string{"usage", "--json"}, args...)...).Must(t)), &usage))
	byUser := map[string]status.UserUsage{}
	for _, user := range usage.Users {
		byUser[user.User] = user
	}
	return byUser
}

func TestUsageHasTrueEndTimesAndOutlivesTheStateDirectory(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host := testrig.NewHost(t, 2, 0)
		wantAll(t, host.Accelgate(t, "usage", "--json").Must(t), `"users": \[\]`)
		w := containerWay(t, host, host.ByHook(t, "runc"))
		container := w.prepare(t, "gpu:2", withoutPoststop, func(b *testrig.Bundle) {
			b.Spec.Annotations, b.Spec.Process.Args = map[string]string{"accelgate.owner": "alice"}, []string{"sleep", "1"}
		})()
		container.Wait().Must(t)
		// Nothing else runs, so only the process that the hook left behind can log this.
		testrig.Eventually(t, "the end to be logged", func() bool {
			return strings.Contains(testrig.ReadFile(t, host.DataDir+"/leases.log"), "\tended\t")
		})
		ended := time.Now()
		testrig.Eventually(t, "state_dir to be removed", func() bool { return os.RemoveAll(host.StateDir) == nil }) // that process may still be writing
		if alice := usageOf(t, host)["alice"]; alice.Jobs != 1 || alice.DeviceSeconds < 2 {
			t.Errorf("a second on two GPUs counts as %+v", alice)
		}
		if later := usageOf(t, host, "--since", ended.Format(time.RFC3339Nano)); len(later) > 0 {
			t.Errorf("after its end the usage is %+v", later)
		}
		wantAll(t, asNobody(t, host, "usage", "--since", "1d").Must(t), `^alice 1 0\.\d\d$`)
		host.Accelgate(t, "usage", "--until", "soon").MustFail(t, "is not a time")
	})
}

func TestJoiningARunGainsNoTime(t *testing.T) {
	t.Parallel()
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		host := testrig.NewHost(t, 1, 0)
		run := testrig.Start(t, host.Command(t, "run", "--devices", "gpu:1", "--", "sh", "-c", "sleep 6; echo $ACCELGATE_LEASE; sleep 1000"))
		testrig.Eventually(t, "the token", func() bool { return strings.HasSuffix(run.Output(), "\n") })
		host.Tables = "[allocation]\nmax_time = '6s'" // the first job began with no limit, and so stops nobody
		host.Save(t)
		member := host.Command(t, "run", "--devices", "gpu:1", "--", "sleep", "5")
		member.Env = append(member.Env, "ACCELGATE_LEASE="+strings.TrimSpace(run.Output()))
		testrig.Finish(t, member).MustFail(t, "its time limit")
	})
}
