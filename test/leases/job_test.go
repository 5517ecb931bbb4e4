package leases

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"accelgate/internal/testrig"
)

// way starts workloads on a host, through one integration.
type way struct {
	host      *testrig.Host
	container *testrig.Integration // nil for `accelgate run`
	rootfs    string
}

func containerWay(t *testing.T, host *testrig.Host, container testrig.Integration) way {
	return way{host, &container, testrig.Busybox(t)}
}

// eachContainerWay gives the wrapper and the hook a fresh host each.
func eachContainerWay(t *testing.T, gpus int, body func(*testing.T, way)) {
	t.Run("wrapper", func(t *testing.T) {
		host := testrig.NewHost(t, gpus, 1)
		body(t, containerWay(t, host, host.ByWrapper(t)))
	})
	t.Run("hook", func(t *testing.T) {
		host := testrig.NewHost(t, gpus, 1)
		body(t, containerWay(t, host, host.ByHook(t, "runc")))
	})
}

func eachWay(t *testing.T, gpus int, body func(*testing.T, way)) {
	eachContainerWay(t, gpus, body)
	t.Run("run", func(t *testing.T) { body(t, way{host: testrig.NewHost(t, gpus, 1)}) })
}

// job tries every device from inside, and then stays until it is ended.
type job struct {
	*testrig.Process
	way    way
	bundle *testrig.Bundle
}

func probeAndStay(host *testrig.Host, probe string) []string {
	return []string{"sh", "-c", probe + " " + strings.Join(host.Probe()[1:], " ") + "; echo ready; exec sleep 1000"}
}

// prepare returns what starts the job, so that many can start at one moment.
func (w way) prepare(t *testing.T, request string, edits ...func(*testrig.Bundle)) func() job {
	if w.container == nil {
		command := w.host.Command(t, append([]string{"run", "--devices", request, "--"}, probeAndStay(w.host, testrig.Probe(t))...)...)
		return func() job { return job{Process: testrig.Start(t, command), way: w} }
	}
	bundle := w.container.Bundle(t, w.rootfs, request, probeAndStay(w.host, "probe")...)
	for _, edit := range edits {
		edit(bundle)
	}
	bundle.Save(t)
	return func() job {
		return job{testrig.Start(t, w.container.Command("run", "--bundle", bundle.Dir, bundle.ID)), w, bundle}
	}
}

// start returns a running job that could open exactly the devices named.
func (w way) start(t *testing.T, request string, want ...string) job {
	t.Helper()
	started := w.prepare(t, request)()
	started.has(t, want...)
	return started
}

func (w way) refuses(t *testing.T, request string, phrases ...string) {
	t.Helper()
	refused := w.prepare(t, request)()
	if refused.runs(t) {
		t.Fatalf("%s was granted %q", request, refused.opened())
	}
	refused.Wait().MustFail(t, phrases...)
}

// isBlockedBy checks a refusal for a busy device: the audit log names the holder, and the message does not.
func (w way) isBlockedBy(t *testing.T, request, phrase string, holders ...string) {
	t.Helper()
	refused := w.prepare(t, request)()
	if refused.runs(t) {
		t.Fatalf("%s was granted %q", request, refused.opened())
	}
	checkBlockedBy(t, w.host, refused.Wait(), phrase, holders...)
}

func checkBlockedBy(t *testing.T, host *testrig.Host, refusal testrig.Result, phrase string, holders ...string) {
	t.Helper()
	refusal.MustFail(t, phrase, "accelgate status and the audit log name the holders")
	log := testrig.ReadFile(t, host.StateDir+"/audit.log")
	_, logged, _ := strings.Cut(log[strings.LastIndex(log, `"refusal"`):], `"holders":`)
	logged, _, _ = strings.Cut(logged, "\n")
	for _, holder := range holders {
		if strings.Contains(refusal.Stderr, holder) || !strings.Contains(logged, holder) {
			t.Errorf("want %q among the logged holders, %s, and not in the message: %s", holder, logged, refusal)
		}
	}
}

// runs waits until the job has tried the devices, or has been refused.
func (j job) runs(t *testing.T) bool {
	t.Helper()
	testrig.Eventually(t, "a start or a refusal", func() bool { return j.Ended() || strings.Contains(j.Output(), "ready") })
	return !j.Ended()
}

// opened lists the devices that the kernel let the job open, by path or by a node of its own.
func (j job) opened() []string { return openedIn(j.way.host, j.Output()) }

func openedIn(host *testrig.Host, output string) (names []string) {
	verdicts := testrig.Verdicts(output)
	for _, device := range host.Devices {
		if verdicts[device.Inside()] == "open" || verdicts[device.Number()] == "open" {
			names = append(names, device.Name())
		}
	}
	return names
}

func (j job) has(t *testing.T, want ...string) {
	t.Helper()
	if !j.runs(t) {
		t.Fatal(j.Wait())
	}
	if got := j.opened(); !slices.Equal(got, want) {
		t.Fatalf("it opened %q, want %q:\n%s", got, want, j.Output())
	}
}

func (j job) end(t *testing.T) {
	t.Helper()
	if j.bundle == nil {
		j.Stop(syscall.SIGTERM)
		return
	}
	j.way.container.Call(t, "kill", j.bundle.ID, "KILL").Must(t)
	j.Wait()
}

func noLeasesSoon(t *testing.T, host *testrig.Host) {
	t.Helper()
	testrig.Eventually(t, "every lease to end", func() bool { return len(host.Leases(t)) == 0 })
}
