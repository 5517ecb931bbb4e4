package hook

import (
	"context"
	"os"
	"sync"
	"syscall"

	"accelgate/config"
	"accelgate/internal/grant/lease"
	"accelgate/internal/sys/tool"
)

const awaitCommand = "await"

// startAwait leaves a process behind that notes the moment at which the container ends. No engine tells
// a prestart hook of that. If it cannot be started, the lease still ends, and only its end is logged late.
//
// The process starts while the hook works and the runtime is idle. It looks for the lease once ready is called.
func startAwait(cfg *config.Config, key string) (ready func()) {
	var pipe [2]int
	if syscall.Pipe2(pipe[:], syscall.O_CLOEXEC) != nil {
		return func() {}
	}
	var starting sync.WaitGroup
	starting.Go(func() {
		defer syscall.Close(pipe[0]) //nolint:errcheck // it is never used here
		// The runtime waits for the end of the hook's output, so the process must not inherit that.
		input := uintptr(pipe[0])
		_, _ = syscall.ForkExec("/proc/self/exe", []string{"accelgate-hook", "--config", cfg.Path(), awaitCommand, key}, &syscall.ProcAttr{
			Dir: "/", Env: append(tool.Env(), "GOMAXPROCS=1"), Files: []uintptr{input, input, input}, Sys: &syscall.SysProcAttr{Setsid: true},
		})
	})
	return func() {
		_ = syscall.Close(pipe[1])
		starting.Wait()
	}
}

// await is the command of that name. After the end of its input, it sleeps for as long as the lease's holder lives.
func await(c call, _ state) error {
	cfg, err := config.LoadTrusted(c.configPath)
	if err != nil {
		return err
	}
	_, _ = os.Stdin.Read(make([]byte, 1)) // nothing is ever written
	return lease.Await(context.Background(), cfg, c.operands[0])
}
