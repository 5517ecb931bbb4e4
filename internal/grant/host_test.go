package grant

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/grant/lease"
	"accelgate/internal/testrig"
)

// host has devices whose nodes are links to /dev/null, and holders that sleep.
type host struct {
	t       testing.TB
	dir     string
	cfg     *config.Config
	inv     devices.Inventory
	holders map[string]*testrig.Process
}

func newHost(t testing.TB, gpus, fpgas int) *host {
	h := &host{t: t, dir: t.TempDir(), cfg: config.Default(), holders: map[string]*testrig.Process{}}
	h.cfg.StateDir, h.cfg.DataDir = h.dir+"/state", h.dir+"/data"
	for i := range gpus {
		h.inv.Devices = append(h.inv.Devices, h.device(devices.GPU, i, fmt.Sprint("GPU-", i)))
	}
	for i := range fpgas {
		h.inv.Devices = append(h.inv.Devices, h.device(devices.FPGA, i, fmt.Sprint("acl", i)))
	}
	return h
}

func (h *host) device(kind devices.Kind, index int, id string) devices.Device {
	testrig.Check(h.t, os.Symlink("/dev/null", h.dir+"/"+id))
	return devices.Device{Kind: kind, Index: index, ID: id, Nodes: []devices.Node{{Path: h.dir + "/" + id}}}
}

// withMIG has two GPUs, the first of them partitioned into two MIG instances.
func withMIG(t testing.TB) *host {
	h := newHost(t, 1, 0)
	for i := range 2 {
		instance := h.device(devices.GPU, 0, fmt.Sprint("MIG-", i))
		instance.Slice, instance.Parent, instance.Nodes = &i, "GPU-0", append(instance.Nodes, h.inv.Devices[0].Nodes...)
		h.inv.Devices = append(h.inv.Devices, instance)
	}
	h.inv.Devices = append(h.inv.Devices, h.device(devices.GPU, 1, "GPU-1"))
	return h
}

func (h *host) request(text string) devices.Request {
	request, err := devices.ParseRequest(text)
	testrig.Check(h.t, err)
	return request
}

// holder has an owner if its name is such as alice/1.
func (h *host) holder(name string) lease.Holder {
	if h.holders[name] == nil {
		h.holders[name] = testrig.Start(h.t, exec.Command("sleep", "1000"))
	}
	owner, _, _ := strings.Cut(name, "/")
	if owner == name {
		owner = ""
	}
	return lease.Holder{Key: name, Container: name, Owner: owner, Pid: h.holders[name].Pid()}
}

func (h *host) end(name string) {
	h.holders[name].Stop(syscall.SIGKILL)
	delete(h.holders, name)
}

// outcome is the devices granted, or "refused: " and why.
func outcome(granted []devices.Device, err error) string {
	if err != nil {
		return "refused: " + err.Error()
	}
	var names []string
	for _, device := range granted {
		names = append(names, device.String())
	}
	return strings.Join(names, ",")
}

func (h *host) gets(name, request, want string) {
	h.t.Helper()
	if got := outcome(Take(h.cfg, h.inv, h.request(request), h.holder(name))); got != want {
		h.t.Fatalf("%s asked for %s and got %q, want %q", name, request, got, want)
	}
}

func (h *host) refuses(request string, phrases ...string) error {
	h.t.Helper()
	granted, err := Take(h.cfg, h.inv, h.request(request), h.holder("refused"))
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			h.t.Fatalf("%s got %q, want a refusal with %q", request, outcome(granted, err), phrase)
		}
	}
	return err
}

// blockedBy checks that a refusal names its holders for the audit log, and not in its text.
func (h *host) blockedBy(refusal error, holders ...string) {
	h.t.Helper()
	conflict, ok := errors.AsType[lease.Conflict](refusal)
	if !ok || strings.Contains(refusal.Error(), "container") || !strings.Contains(refusal.Error(), "accelgate status") {
		h.t.Fatalf("%q is no conflict, names a holder, or does not say where to look", refusal)
	}
	for _, holder := range holders {
		if !strings.Contains(conflict.Holders(), holder) {
			h.t.Fatalf("the holders are %q, want %q", conflict.Holders(), holder)
		}
	}
}
