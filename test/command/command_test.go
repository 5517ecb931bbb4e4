package command

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"accelgate/internal/testrig"
)

type node struct {
	Path         string
	Major, Minor uint32
}

type device struct {
	Kind, ID, Problem string
	Index             int
	Nodes             []node
	Usable            bool
}

func TestListShowsAMissingNodeAndKeepsItsIndex(t *testing.T) {
	host := testrig.NewHost(t, 2, 1)
	host.Accelgate(t, "refresh").Must(t)
	testrig.Check(t, os.Remove(host.Devices[0].Path))
	var list struct{ Devices []device }
	testrig.Check(t, json.Unmarshal([]byte(host.Accelgate(t, "list", "--json").Must(t)), &list))
	if len(list.Devices) != 3 {
		t.Fatalf("%+v", list)
	}
	if gone := list.Devices[0]; gone.Usable || !strings.Contains(gone.Problem, host.Devices[0].Path) {
		t.Errorf("%+v", gone)
	}
	if next := list.Devices[1]; !next.Usable || next.Index != 1 || next.Nodes[0] != (node{"/dev/gpu1", host.Devices[1].Major, 1}) {
		t.Errorf("%+v", next)
	}
}

func TestPlanTakesNothing(t *testing.T) {
	host := testrig.NewHost(t, 2, 1)
	for _, args := range [][]string{{"plan", "--json", "gpu:1,fpga=0"}, {"plan", "gpu:1,fpga=0", "--json"}} {
		var plan struct {
			Devices []device
			Rules   []string
			Mounts  []struct{}
		}
		testrig.Check(t, json.Unmarshal([]byte(host.Accelgate(t, args...).Must(t)), &plan))
		want := []string{"c " + host.Devices[1].Number() + " rw", "c " + host.Devices[2].Number() + " rw"}
		if len(plan.Devices) != 2 || !slices.Equal(plan.Rules, want) || plan.Mounts == nil {
			t.Errorf("%+v", plan)
		}
	}
	host.CheckNoLeases(t)
}

func TestAnyUserMayLook(t *testing.T) {
	host := testrig.NewHost(t, 1, 0)
	for _, args := range [][]string{{"list"}, {"plan", "gpu=0"}} {
		command := host.Command(t, args...)
		command.Dir, command.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		command.Env = append(command.Env, "HOME=/nonexistent", "XDG_RUNTIME_DIR=", "XDG_CACHE_HOME=")
		if output := testrig.Finish(t, command).Must(t); !strings.Contains(output, "/dev/gpu0") {
			t.Error(output)
		}
	}
}

func TestExitCodes(t *testing.T) {
	host := testrig.NewHost(t, 1, 0)
	for line, want := range map[string]int{
		"--version": 0, "--help": 0, "list --help": 0, "help list": 0, "plan none": 0,
		"plan gpu=1": 1, "plan gpu:0": 1, "list --config /no/such.toml": 1, "--config /no/such.toml list": 1,
		"": 2, "lsit": 2, "help lsit": 2, "--jsno": 2, "list --jsno": 2, "list more": 2, "plan": 2, "plan gpu=0 fpga=0": 2,
		"list --config": 2, "config": 2,
	} {
		result := host.Accelgate(t, strings.Fields(line)...)
		if result.Code != want || (result.Stdout == "") != (want != 0) || (result.Stderr == "") != (want == 0) {
			t.Errorf("want exit %d, and output on one stream: %s", want, result)
		}
	}
}

func TestEveryCommandsHelpHasAnExample(t *testing.T) {
	host := testrig.NewHost(t, 0, 0)
	for _, name := range strings.Fields("list plan run status drain resume refresh doctor config cdi setup") {
		if help := host.Accelgate(t, name, "--help").Must(t); !strings.Contains(help, "Example") {
			t.Error(help)
		}
	}
}

func TestADevicesTextStaysText(t *testing.T) {
	host := testrig.NewHost(t, 0, 0)
	host.Tables = "[[device]]\nkind = \"gpu\"\nindex = 0\nmodel = \"a\\u001b[2J\\nb\"\nnodes = [\"/dev/null\"]"
	host.Save(t)
	if table := host.Accelgate(t, "list").Must(t); !strings.Contains(table, `a\x1b[2J b`) {
		t.Errorf("%q", table)
	}
}
