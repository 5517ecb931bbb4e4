// Package wrapper is accelgate-runtime: it puts a container's devices in its
// spec, and then becomes the real runtime.
package wrapper

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"syscall"

	"accelgate/config"
	"accelgate/internal/apply/shortcut"
	"accelgate/internal/grant/lease"
	"accelgate/internal/sys/tool"
	"accelgate/internal/version"
)

const usage = `accelgate-runtime takes the command line of runc or crun, whose help follows.
On create and run it first adds the devices that the bundle asks for.

Example:
  docker run --runtime accelgate -e ACCELGATE_DEVICES=gpu=0 IMAGE

`

// Main runs the command line. It returns an exit code only if the real runtime has not taken over.
func Main(args []string) int {
	c := parseCall(args[1:])
	if err := run(c, args[1:]); err != nil {
		c.report(err)
		return 1
	}
	return 0
}

func run(c call, args []string) error {
	path := os.Getenv("ACCELGATE_CONFIG")
	route := shortcut.Route{Variable: path, Config: cmp.Or(path, config.DefaultPath)}
	route.Stamps = shortcut.Stamp(route.Config)
	cfg, configErr := config.LoadTrusted(path)
	runtime, err := "", configErr
	if configErr == nil {
		runtime, err = findRuntime(cfg)
	}
	if err == nil {
		route.Runtime, route.Ledger, route.Stamps = runtime, lease.Path(cfg), route.Stamps+shortcut.Stamp(runtime)
		route.OwnVariables = cfg.Policy.SwarmResource
	}
	offerShortcut(route)
	// If the config loads but its runtime is missing, only existing containers get the last good one.
	if err == nil {
		remember(path, runtime, cfg.StateDir)
	} else if last := fallback(path); last != nil && (configErr != nil || !creates(c.verb)) {
		if found, lastErr := findRuntime(last); lastErr == nil {
			cfg, runtime, err = last, found, nil
		}
	}
	if c.verb == "" && printOwnHelp(args) && err != nil {
		return nil //nolint:nilerr // help and the version need no runtime
	} else if err != nil {
		return err
	}
	// Updating the ledger on kill and delete is best effort: a failure must not block them.
	switch {
	case len(c.operands) == 0: // the runtime will say what is wrong
	case creates(c.verb):
		if err := create(c, cfg, configErr); err != nil {
			return err
		}
	case c.verb == "kill" && c.stops(), c.verb == "delete":
		_ = lease.MarkStopping(cfg, c.alias())
	}
	//nolint:gosec // the engine's own arguments go to the configured runtime, with no shell
	return fmt.Errorf("%s: %w", runtime, syscall.Exec(runtime, append([]string{runtime}, args...), os.Environ()))
}

// printOwnHelp prints our lines before the runtime's help or version. Engines read the first line of the
// version, and find the runtime's commit below it.
func printOwnHelp(args []string) (did bool) {
	switch {
	case slices.Contains(args, "--version") || slices.Contains(args, "-v"):
		fmt.Println("accelgate-runtime version", version.Version)
	case len(args) == 0 || slices.Contains(args, "--help") || slices.Contains(args, "-h"):
		fmt.Print(usage)
	default:
		return false
	}
	return true
}

func findRuntime(cfg *config.Config) (path string, err error) {
	if path = cfg.Runtime.Path; path == "" {
		path, err = tool.FindRuntime()
	}
	var runtime os.FileInfo
	if err == nil {
		runtime, err = os.Stat(path)
	}
	if err != nil {
		return "", fmt.Errorf("the real runtime: %w; install runc, or set runtime.path", err)
	}
	if err := checkTrusted(path); err != nil {
		return "", fmt.Errorf("the real runtime: %w", err)
	}
	if self, err := os.Stat("/proc/self/exe"); err == nil && os.SameFile(self, runtime) {
		return "", fmt.Errorf("%q is accelgate-runtime itself; set runtime.path to the real runc or crun", path)
	}
	return path, nil
}
