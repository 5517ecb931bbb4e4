package hook

import (
	"context"
	"os"
	"syscall"

	"accelgate/config"
	"accelgate/internal/grant/lease"
	"accelgate/internal/sys/tool"
)

const awaitCommand = "await"

// startAwait leaves a process behind that notes the moment at which the container ends. No engine tells
// a prestart hook of that. If it cannot be started, the lease still ends, and only its end is logged late.
func startAwait(cfg *config.Config, key string) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer null.Close()
	_, _ = syscall.ForkExec("/proc/self/exe", []string{"accelgate-hook", "--config", cfg.Path(), awaitCommand, key}, &syscall.ProcAttr{
		Dir: "/", Env: append(tool.Env(), "GOMAXPROCS=1"), Files: []uintptr{null.Fd(), null.Fd(), null.Fd()},
		Sys: &syscall.SysProcAttr{Setsid: true},
	})
}

// await is the command of that name. It sleeps for as long as the lease's holder lives.
func await(c call, _ state) error {
	cfg, err := config.LoadTrusted(c.configPath)
	if err != nil {
		return err
	}
	return lease.Await(context.Background(), cfg, c.operands[0])
}
