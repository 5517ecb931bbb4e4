package doctor_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"accelgate/internal/testrig"
)

// A host runs accelgate with a config of its own.
type host struct {
	program, config, stateDir string
	env                       []string
	account                   *syscall.Credential
}

// newHost has no device, whatever the machine has.
func newHost(t *testing.T) *host {
	t.Helper()
	dir := testrig.Dir(t)
	h := &host{program: testrig.Program(t, "accelgate"), config: dir + "/config.toml", stateDir: dir + "/state", env: []string{"PATH=/usr/bin:/bin"}}
	h.configure(t, "")
	return h
}

func (h *host) configure(t *testing.T, tables string) {
	t.Helper()
	if !strings.Contains(tables, "[discovery]") {
		tables += fmt.Sprintf("\n[discovery]\nproviders = ['static']\nroot = %q\n", filepath.Dir(h.config))
	}
	write(t, h.config, fmt.Sprintf("state_dir = %q\ndata_dir = %[1]q\n%s", h.stateDir, tables))
}

// withDevices gives it two GPUs and two FPGAs, each with its index as its minor.
func (h *host) withDevices(t *testing.T) *host {
	t.Helper()
	tables, dir := "", testrig.Dir(t)
	for _, kind := range []string{"gpu", "fpga"} {
		major := testrig.FreeMajor(t)
		for index := range uint32(2) {
			node := fmt.Sprintf("%s/%s%d", dir, kind, index)
			testrig.Mknod(t, node, major, index)
			tables += fmt.Sprintf("[[device]]\nkind = %q\nindex = %d\nnodes = [%q]\n", kind, index, node)
		}
	}
	h.configure(t, tables)
	return h
}

// hostOf uses the configuration of a rig's host.
func hostOf(t *testing.T, fakes *testrig.Host) *host {
	t.Helper()
	return &host{program: testrig.Program(t, "accelgate"), config: fakes.Config, stateDir: fakes.StateDir, env: []string{"PATH=/usr/bin:/bin"}}
}

func (h *host) asNobody() *host {
	nobody := *h
	nobody.account = &syscall.Credential{Uid: 65534, Gid: 65534}
	return &nobody
}

func (h *host) run(t *testing.T, args ...string) testrig.Result {
	t.Helper()
	command := exec.Command(h.program, args...)
	command.Env = append([]string{"ACCELGATE_CONFIG=" + h.config}, h.env...)
	command.SysProcAttr = &syscall.SysProcAttr{Credential: h.account}
	return testrig.Finish(t, command)
}

// shell pastes a fix's commands, which follow any line of advice, into a root shell.
func (h *host) shell(t *testing.T, fix string) {
	t.Helper()
	if advice, commands, _ := strings.Cut(fix, "\n"); strings.HasSuffix(advice, ":") {
		fix = commands
	}
	command := exec.Command("sh", "-ec", "sudo() { \"$@\"; }\n"+fix)
	command.Env = []string{"ACCELGATE_CONFIG=" + h.config, "PATH=" + filepath.Dir(h.program) + ":/usr/sbin:/usr/bin:/sbin:/bin"}
	testrig.Finish(t, command).Must(t)
}

type finding struct {
	ID, Severity, Message, File, Fix string
	Line                             int
}

func (f finding) place() string {
	if f.Line == 0 {
		return f.File
	}
	return fmt.Sprintf("%s:%d", f.File, f.Line)
}

type report struct {
	Findings []finding
	exit     int
}

// doctor also holds every report to what is promised of all: trouble has a fix, and only an error fails.
func (h *host) doctor(t *testing.T, args ...string) report {
	t.Helper()
	result := h.run(t, append([]string{"doctor", "--json"}, args...)...)
	r, want := report{exit: result.Code}, 0
	if err := json.Unmarshal([]byte(result.Stdout), &r); err != nil {
		t.Fatalf("%v in %s", err, result)
	}
	for _, found := range r.troubles("") {
		if found.Fix == "" {
			t.Errorf("no fix in %+v", found)
		}
		if found.Severity == "error" {
			want = 1
		}
	}
	if r.exit != want {
		t.Errorf("exit %d with %+v", r.exit, r.troubles(""))
	}
	return r
}

// troubles are the errors and warnings whose id starts with prefix.
func (r report) troubles(prefix string) (found []finding) {
	for _, f := range r.Findings {
		if f.Severity != "ok" && strings.HasPrefix(f.ID, prefix) {
			found = append(found, f)
		}
	}
	return found
}

func (r report) one(t *testing.T, id, severity, says string) finding {
	t.Helper()
	for _, f := range r.Findings {
		if f.ID == id && f.Severity == severity && strings.Contains(f.Message, says) {
			return f
		}
	}
	t.Fatalf("no %s %s with %q in %+v", severity, id, says, r.Findings)
	return finding{}
}

func (r report) none(t *testing.T, prefix string) {
	t.Helper()
	if found := r.troubles(prefix); len(found) > 0 {
		t.Fatalf("unexpected %+v", found)
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	testrig.WriteFile(t, path, text, 0o644)
}

// fieldFiles lists real users' files, where a checkout has them beside it.
func fieldFiles(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(testrig.Root(t), "../shared/field", pattern))
	testrig.Check(t, err)
	return paths
}
