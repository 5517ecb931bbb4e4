package yarn

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

// Hold is a line of script that waits for Release. It works inside Docker and runc containers too.
const Hold = `until [ -e "$LOG_DIRS/release" ]; do sleep 0.1; done`

// Job is an application of one container. That container is its master, so it starts no JVM,
// and YARN calls the application FAILED whatever the exit code.
type Job struct {
	Script      string // for bash
	Command     string // in place of Script: the container's command as YARN takes it
	User        string // the submitter; Tenant if empty
	GPUs, FPGAs int
	Resources   map[string]int // any others, by name
	Relaunches  int            // how often the NodeManager starts it again after a failure
	Env         map[string]string
	Files       []string // localized into the work directory, which starts the localizer's JVM
}

// Application is a submitted Job.
type Application struct {
	ID, Container string
	LogDir        string // the container's

	submitter *submitter
	user      string
}

// Submit submits a job, and does not wait for it to be scheduled.
func (c *Cluster) Submit(t testing.TB, job Job) *Application {
	t.Helper()
	application, err := c.TrySubmit(t, job)
	testrig.Check(t, err)
	return application
}

// TrySubmit is Submit, but returns YARN's refusal.
func (c *Cluster) TrySubmit(t testing.TB, job Job) (*Application, error) {
	t.Helper()
	q := request{
		Verb: "submit", User: cmp.Or(job.User, Tenant), Env: job.Env, Files: job.Files,
		Command: cmp.Or(job.Command, bashCommand(job.Script)), Resources: map[string]int{}, Relaunches: job.Relaunches,
	}
	maps.Copy(q.Resources, job.Resources)
	for name, count := range map[string]int{"yarn.io/gpu": job.GPUs, "yarn.io/fpga": job.FPGAs} {
		if count > 0 {
			q.Resources[name] = count
		}
	}
	a, err := c.submitter.call(t, q)
	if err != nil {
		return nil, err
	}
	container := strings.Replace(a.Application, "application", "container", 1) + "_01_000001"
	application := &Application{
		ID: a.Application, Container: container, LogDir: filepath.Join(c.LogDir, a.Application, container),
		submitter: c.submitter, user: q.User,
	}
	// A job that a failed subtest leaves running would keep its devices, and make the next subtests time out.
	t.Cleanup(func() {
		if t.Failed() && !application.submitter.Ended() {
			application.Kill(t)
		}
	})
	return application, nil
}

// Run submits a job and waits for its end.
func (c *Cluster) Run(t testing.TB, job Job) testrig.Result {
	t.Helper()
	return c.Submit(t, job).Wait(t)
}

// bashCommand encodes the script in hexadecimal: YARN pastes a command between double quotes, unescaped.
func bashCommand(script string) string {
	var encoded strings.Builder
	for _, b := range []byte(script) {
		fmt.Fprintf(&encoded, `\x%02x`, b)
	}
	return "exec bash -c $'" + encoded.String() + "' 1><LOG_DIR>/stdout 2><LOG_DIR>/stderr"
}

// Report gives the application's state, such as ACCEPTED or KILLED, and YARN's diagnostics.
func (a *Application) Report(t testing.TB) (state, diagnostics string) {
	t.Helper()
	report := a.submitter.mustCall(t, request{Verb: "report", User: a.user, Application: a.ID})
	return report.State, report.Diagnostics
}

// Ended reports whether the ResourceManager is done with the application.
func (a *Application) Ended(t testing.TB) bool {
	t.Helper()
	state, _ := a.Report(t)
	return slices.Contains([]string{"FINISHED", "FAILED", "KILLED"}, state)
}

// Log is one of the container's log files so far, such as "stdout"; "" while it is absent.
func (a *Application) Log(name string) string {
	text, _ := os.ReadFile(filepath.Join(a.LogDir, name))
	return string(text)
}

// WaitFor waits until the job has printed text, and returns all that it has printed.
func (a *Application) WaitFor(t testing.TB, text string) string {
	t.Helper()
	printed := func() bool { return strings.Contains(a.Log("stdout"), text) }
	testrig.Eventually(t, fmt.Sprintf("%s to print %q", a.ID, text), func() bool { return printed() || a.Ended(t) })
	if !printed() {
		t.Fatalf("the job ended before it printed %q: %s", text, a.Wait(t))
	}
	return a.Log("stdout")
}

// Release lets a job that has started pass Hold.
func (a *Application) Release(t testing.TB) {
	t.Helper()
	testrig.Check(t, os.WriteFile(a.LogDir+"/release", nil, 0o644))
}

// Kill asks the ResourceManager to kill the application.
func (a *Application) Kill(t testing.TB) {
	t.Helper()
	a.submitter.mustCall(t, request{Verb: "kill", User: a.user, Application: a.ID})
}

// Wait waits for the end. The Result has the exit code that reached the ResourceManager,
// or -1 if none did; Stderr has the job's own, then YARN's diagnostics.
func (a *Application) Wait(t testing.TB) testrig.Result {
	t.Helper()
	testrig.Eventually(t, a.ID+" to end", func() bool { return a.Ended(t) })
	_, diagnostics := a.Report(t)
	result := testrig.Result{Command: a.Container, Stdout: a.Log("stdout"), Stderr: a.Log("stderr") + diagnostics, Code: -1}
	if match := regexp.MustCompile(`exited with +exitCode: (-?\d+)`).FindStringSubmatch(diagnostics); match != nil {
		code, err := strconv.Atoi(match[1])
		testrig.Check(t, err)
		result.Code = code
	}
	return result
}
