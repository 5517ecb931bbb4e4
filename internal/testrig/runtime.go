package testrig

import (
	"encoding/json"
	"os/exec"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// Runtime is a program with runc's command line, and a state directory of its own.
type Runtime struct{ Path, Root string }

// NewRuntime returns "runc", "runc-current" or "crun".
func NewRuntime(t testing.TB, name string) Runtime {
	t.Helper()
	return Runtime{Path: Tool(t, name), Root: Dir(t)}
}

// Wrapper returns accelgate-runtime, which reads the configuration of the Isolated test's Host.
func Wrapper(t testing.TB) Runtime {
	t.Helper()
	needIsolation(t)
	return Runtime{Path: Program(t, "accelgate-runtime"), Root: Dir(t)}
}

// Command prepares one call.
func (r Runtime) Command(args ...string) *exec.Cmd {
	return exec.Command(r.Path, append([]string{"--root", r.Root}, args...)...)
}

// Call runs Command.
func (r Runtime) Call(t testing.TB, args ...string) Result {
	t.Helper()
	return Finish(t, r.Command(args...))
}

// Run runs a container to its end. It is safe in any goroutine.
func (r Runtime) Run(t testing.TB, b *Bundle) Result {
	t.Helper()
	b.Save(t)
	return r.Call(t, "run", "--bundle", b.Dir, b.ID)
}

// Start creates and starts a container, as an engine does, and leaves it running. It is safe in any goroutine.
func (r Runtime) Start(t testing.TB, b *Bundle) Result {
	t.Helper()
	b.Save(t)
	if created := r.Call(t, "create", "--bundle", b.Dir, b.ID); created.Code != 0 {
		return created
	}
	return r.Call(t, "start", b.ID)
}

// Exec runs a command in a running container.
func (r Runtime) Exec(t testing.TB, b *Bundle, command ...string) Result {
	t.Helper()
	return r.Call(t, append([]string{"exec", b.ID}, command...)...)
}

// Delete kills and removes a container.
func (r Runtime) Delete(t testing.TB, b *Bundle) Result {
	t.Helper()
	return r.Call(t, "delete", "--force", b.ID)
}

// State asks the runtime about a container.
func (r Runtime) State(t testing.TB, b *Bundle) specs.State {
	t.Helper()
	var state specs.State
	Check(t, json.Unmarshal([]byte(r.Call(t, "state", b.ID).Must(t)), &state))
	return state
}
