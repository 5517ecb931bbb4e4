package doctor

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/inventory/discovery"
)

// A Checkup says what to look at beside the host.
type Checkup struct {
	// ConfigPath is accelgate's file; empty for the default.
	ConfigPath string
	// Hadoop is checked unless its Dir is empty.
	Hadoop Hadoop
	// Probe starts a sandbox, which needs root.
	Probe bool
}

// A host is this machine, as its config has accelgate see it.
type host struct {
	cfg *config.Config
	// inventory is discovered anew, since the cache may be what is wrong.
	inventory devices.Inventory
}

// Run makes every check. What keeps one from being made is a finding too.
func (c Checkup) Run(ctx context.Context) Report {
	h, findings := host{cfg: config.Default()}, []Finding{}
	if cfg, err := loadConfig(c.ConfigPath); err != nil {
		findings = append(findings, badConfig(c.ConfigPath, err))
	} else {
		h = host{cfg, discovery.Run(ctx, cfg).Examine()}
		findings = slices.Concat(findings, h.checkDevices(), h.checkDrivers(), h.checkService(), h.checkCDI(), h.checkEngines())
	}
	findings = append(findings, h.checkCgroups())
	if c.Probe {
		findings = append(findings, h.probe(ctx))
	}
	if c.Hadoop.Dir == "" {
		return Report{append(findings, checkInstalledExecutor()...)}
	}
	ofFiles, manager := c.Hadoop.check(h.cfg, h.inventory.Devices)
	if manager != nil {
		findings = append(findings, manager.check()...)
	}
	return Report{append(findings, ofFiles...)}
}

func loadConfig(path string) (*config.Config, error) {
	cfg, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	return cfg, cfg.CheckDevices()
}

func badConfig(path string, err error) Finding {
	path, _ = filepath.Abs(cmp.Or(path, config.DefaultPath)) // as the error has it
	finding := Finding{
		ID: "host.config", Severity: Error, Message: err.Error(), File: path, Line: lineIn(err, path),
		Fix: "fix the file, then run doctor again for the devices and the engines",
	}
	if errors.Is(err, fs.ErrPermission) {
		finding.Fix = "sudo accelgate doctor"
	}
	return finding
}

func (h host) configPath() string { return cmp.Or(h.cfg.Path(), config.DefaultPath) }
