// Package discovery_test runs the built programs on fake machines.
package discovery_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/machine"
)

// host is a machine, and a configuration whose discovery.root it is.
type host struct {
	*machine.Machine
	config *testrig.Host
	t      *testing.T
}

func newHost(t *testing.T, discovery ...string) *host {
	h := &host{Machine: machine.At(t, testrig.Dir(t)), config: testrig.NewHost(t, 0, 0), t: t}
	h.configure(discovery...)
	return h
}

// newGPUHost has NVIDIA's driver, and devices at 0000:10:00.0 and up.
func newGPUHost(t *testing.T, gpus int, discovery ...string) *host {
	h := newHost(t, discovery...)
	h.InstallNVIDIA("550.54.15", "12.4")
	h.AddGPUs(gpus)
	return h
}

// configure replaces the lines of [discovery]; other tables may follow them.
func (h *host) configure(discovery ...string) {
	h.config.Discovery = fmt.Sprintf("root = %q\n%s", h.Root, strings.Join(discovery, "\n"))
	h.config.Save(h.t)
}

// tool writes a shell script, and returns the setting that names it.
func (h *host) tool(key, script string) string {
	return fmt.Sprintf("%s = %q", key, h.WriteProgram("/opt/tools/"+key, "#!/bin/sh\n"+script+"\n"))
}

// printing is a tool that prints text, byte for byte.
func (h *host) printing(key, text string) string {
	h.Write("/opt/tools/"+key+".txt", text)
	return h.tool(key, "cat "+h.Path("/opt/tools/"+key+".txt"))
}

type node struct {
	Path         string
	Major, Minor int
}

// device has the fields of `list --json` that the design fixes.
type device struct {
	Kind, Vendor, Model, ID, PCI, Name, Parent, Problem string
	Index                                               int
	Minor                                               *int
	Memory                                              uint64 `json:"memory_bytes"`
	NUMA                                                *int   `json:"numa_node"`
	Nodes                                               []node
	Usable                                              bool
	Bridges                                             []string
	Links                                               map[string]int
}

type answer struct {
	Devices  []device
	Problems []string
	Nodes    []node
	Mounts   []struct{ Source, Destination string }
}

func decode(t *testing.T, text string) answer {
	t.Helper()
	var decoded answer
	testrig.Check(t, json.Unmarshal([]byte(text), &decoded))
	return decoded
}

func (h *host) accelgate(args ...string) testrig.Result { return h.config.Accelgate(h.t, args...) }

func (h *host) list() []device {
	h.t.Helper()
	return decode(h.t, h.accelgate("list", "--json").Must(h.t)).Devices
}

// refresh is for changes that the cache cannot notice.
func (h *host) refresh() { h.accelgate("refresh").Must(h.t) }

// checkOpens runs a container by each integration, and has it try the nodes both by
// path and by a node of its own making. The kernel must refuse all but those granted.
func (h *host) checkOpens(t *testing.T, request string, granted, withheld []string) {
	t.Helper()
	want := map[string]string{}
	for _, name := range slices.Concat(granted, withheld) {
		want[name], want[h.number(name)] = "open", "open"
		if slices.Contains(withheld, name) {
			want[name], want[h.number(name)] = "absent", "refused"
		}
	}
	command := append([]string{"probe"}, slices.Collect(maps.Keys(want))...)
	for _, way := range []testrig.Integration{h.config.ByHook(t, "runc"), h.config.ByWrapper(t)} {
		testrig.CheckVerdicts(t, way.Run(t, way.Bundle(t, testrig.Busybox(t), request, command...)).Must(t), want)
	}
}

// number is a host node's MAJOR:MINOR.
func (h *host) number(name string) string {
	h.t.Helper()
	var stat unix.Stat_t
	testrig.Check(h.t, unix.Stat(h.Path(name), &stat))
	return fmt.Sprintf("%d:%d", unix.Major(stat.Rdev), unix.Minor(stat.Rdev))
}

func (h *host) plan(request string) answer {
	h.t.Helper()
	return decode(h.t, h.accelgate("plan", "--json", request).Must(h.t))
}

func names(nodes []node) string {
	var bases []string
	for _, node := range nodes {
		bases = append(bases, path.Base(node.Path))
	}
	return strings.Join(bases, ",")
}

// expect checks the list against one line a device: kind and index, address, then the
// names of its nodes or, after "!", a phrase from its problem.
func (h *host) expect(want ...string) []device {
	h.t.Helper()
	listed := h.list()
	var got []string
	for i, d := range listed {
		state := names(d.Nodes)
		if !d.Usable {
			state = "!" + d.Problem
			if i < len(want) {
				if _, phrase, found := strings.Cut(want[i], "!"); found && strings.Contains(d.Problem, phrase) {
					state = "!" + phrase
				}
			}
		}
		got = append(got, strings.Join(slices.DeleteFunc([]string{fmt.Sprint(d.Kind, d.Index), d.PCI, state},
			func(part string) bool { return part == "" }), " "))
	}
	if !slices.Equal(got, want) {
		h.t.Fatalf("listed:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	return listed
}

// expectNodes checks that the plan of a request has exactly these nodes, in any order.
func (h *host) expectNodes(request string, want ...string) {
	h.t.Helper()
	got := strings.Split(names(h.plan(request).Nodes), ",")
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		h.t.Errorf("%s gets %q, want %q", request, got, want)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}
