package config

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

func TestRootLoadsNothingThatAnotherUserCouldChange(t *testing.T) {
	dir := testrig.Dir(t)
	path := dir + "/etc/accelgate/config.toml"
	testrig.WriteFile(t, path, fmt.Sprintf("state_dir = %q\ndata_dir = %q\n[executor]", dir+"/state", dir+"/lib/absent"), 0o644)
	testrig.Check(t, errors.Join(os.Mkdir(dir+"/state", 0o755), os.Mkdir(dir+"/lib", 0o755)))
	for name, load := range map[string]func() error{
		"LoadTrusted":     func() error { _, err := LoadTrusted(path); return err },
		"LoadForExecutor": func() error { _, err := LoadForExecutor(dir + "/bin/container-executor"); return err },
	} {
		testrig.Check(t, load())
		for _, part := range []string{path, dir + "/etc", dir + "/state", dir + "/lib"} {
			testrig.Check(t, os.Chown(part, 64201, 0))
			if err := load(); !strings.Contains(fmt.Sprint(err), fmt.Sprintf("%q is not owned by root", part)) {
				t.Errorf("%s, when another user owns %s: %v", name, part, err)
			}
			testrig.Check(t, os.Chown(part, 0, 0))
		}
	}
}

func TestAllowedDevicesFollowsTheSetting(t *testing.T) {
	cfg, err := Parse("f", "policy.allowed = 'gpu=1'")
	testrig.Check(t, err)
	if got := cfg.AllowedDevices(); got.String() != "gpu=1" {
		t.Errorf("got %v, want gpu=1", got)
	}
	if cfg.Policy.Allowed = "fpga=2"; cfg.AllowedDevices().String() != "fpga=2" {
		t.Errorf("after a change: %v", cfg.AllowedDevices())
	}
	if cfg.Policy.Allowed = "gpu=1,fpga:1"; len(cfg.AllowedDevices()) != 0 {
		t.Errorf("an invalid value allows %v", cfg.AllowedDevices())
	}
}
