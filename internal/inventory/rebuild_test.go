package inventory

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/sys/safefs"
	"accelgate/internal/testrig"
)

func configIn(t *testing.T, dir, more string) *config.Config {
	cfg, err := config.Parse("config.toml", fmt.Sprintf("state_dir = %q\n[discovery]\nroot = %q\n%s", dir+"/state", dir, more))
	testrig.Check(t, err)
	return cfg
}

func store(t *testing.T, cfg *config.Config, inv devices.Inventory) {
	_, err := Rebuild(t.Context(), cfg, time.Now(), func(context.Context, *config.Config) devices.Inventory { return inv })
	testrig.Check(t, err)
	if _, fresh := Cached(cfg); !fresh {
		t.Fatal("a new cache is stale")
	}
}

func TestWhatMakesTheCacheStale(t *testing.T) {
	write := func(name, text string) func(*testing.T, string) {
		return func(t *testing.T, dir string) { testrig.WriteFile(t, filepath.Join(dir, name), text, 0o644) }
	}
	for name, change := range map[string]func(t *testing.T, dir string){
		"a reboot":              write("proc/sys/kernel/random/boot_id", "another"),
		"a file's content":      write("version", "560"),
		"a name in a directory": write("mig/gi1", ""),
		"a file that comes":     write("tool", ""),
		"a cut cache":           write("state/"+cacheName, `{"built":`),
		"one wrong letter": func(t *testing.T, dir string) {
			path := filepath.Join(dir, "state", cacheName)
			testrig.WriteFile(t, path, strings.Replace(testrig.ReadFile(t, path), "/dev/nvidia0", "/dev/nvidia1", 1), 0o644)
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			write("version", "550")(t, dir)
			write("mig/gi0", "")(t, dir)
			cfg := configIn(t, dir, "")
			store(t, cfg, devices.Inventory{
				Devices: []devices.Device{{Kind: devices.GPU, Nodes: []devices.Node{{Path: "/dev/nvidia0"}}}},
				Watch: []devices.Watch{{Path: dir + "/version", Content: true}, {Path: dir + "/mig", Content: true},
					{Path: dir + "/tool"}},
			})
			if _, fresh := Cached(configIn(t, dir, `timeout = "1s"`)); fresh {
				t.Error("the cache serves an edited config")
			}
			change(t, dir)
			if _, fresh := Cached(cfg); fresh {
				t.Error("the cache is still fresh")
			}
		})
	}
}

func TestAChangeDuringDiscoveryIsNotMissed(t *testing.T) {
	for name, c := range map[string]struct {
		content, cached bool
		changes         int
	}{
		"a directory, at the first discovery": {changes: 1},
		"a kernel file, at a later one":       {content: true, cached: true, changes: 1},
		"a directory, again and again":        {cached: true, changes: 100},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			cfg, file := configIn(t, dir, ""), dir+"/lib/version"
			testrig.WriteFile(t, file, "0", 0o644)
			watched := []devices.Watch{{Path: map[bool]string{true: file, false: dir + "/lib"}[c.content], Content: c.content}}
			if c.cached {
				store(t, cfg, devices.Inventory{Watch: watched})
			}
			runs := 0
			inv, err := Rebuild(t.Context(), cfg, time.Now(), func(context.Context, *config.Config) devices.Inventory {
				found := devices.Inventory{Watch: watched, Drivers: []devices.Driver{{Version: testrig.ReadFile(t, file)}}}
				if runs++; runs <= c.changes {
					time.Sleep(20 * time.Millisecond) // a file's times can be one tick of the kernel's clock behind
					testrig.Check(t, safefs.WriteFile(file, fmt.Append(nil, runs), 0o644))
				}
				return found
			})
			testrig.Check(t, err)
			cached, fresh := Cached(cfg)
			if settled := runs > c.changes; fresh != settled || settled && (inv.Drivers[0].Version != "1" || cached.Drivers[0].Version != "1") {
				t.Errorf("after %d discoveries the result is %+v, and the cache %+v; fresh: %v", runs, inv.Drivers, cached.Drivers, fresh)
			}
		})
	}
}

func TestOnlyAnInventoryWithErrorsExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		healthy, failed := configIn(t, t.TempDir(), ""), configIn(t, t.TempDir(), "")
		store(t, healthy, devices.Inventory{})
		store(t, failed, devices.Inventory{Problems: []string{"the script failed"}})
		time.Sleep(lifetimeWithErrors + time.Second)
		if _, fresh := Cached(healthy); !fresh {
			t.Error("a healthy inventory expired")
		}
		if _, fresh := Cached(failed); fresh {
			t.Error("a failure is kept for good")
		}
	})
}

func TestManyCallersDiscoverOnce(t *testing.T) {
	cfg := configIn(t, t.TempDir(), "")
	var runs atomic.Int32
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			if _, err := Rebuild(t.Context(), cfg, time.Time{}, func(context.Context, *config.Config) devices.Inventory {
				runs.Add(1)
				return devices.Inventory{}
			}); err != nil {
				t.Error(err)
			}
		})
	}
	if callers.Wait(); runs.Load() != 1 {
		t.Errorf("discovery ran %d times", runs.Load())
	}
	if info, err := os.Stat(cfg.StateDir + "/inventory.lock"); err != nil || info.Mode().Perm()&0o077 != 0 {
		t.Errorf("another user could hold the lock: %v, %v", info, err)
	}
}
