package doctor

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"accelgate/config"
	"accelgate/internal/hadoop/nodemanager"
	"accelgate/internal/text/textfile"
)

// A Checkup says what to look at besides the host.
type Checkup struct {
	// ConfigPath is accelgate's file; empty for the default.
	ConfigPath string
	// Hadoop is checked unless its Dir is empty.
	Hadoop Hadoop
	// Probe starts a sandbox, which needs root.
	Probe bool
}

// A host is this machine, as accelgate's config describes it.
type host struct {
	cfg *config.Config
	// Devices are discovered anew, since the cache may be what is wrong.
	nodemanager.Devices
	// discovered is false if the config could not be read, so that the devices are unknown.
	discovered bool
}

// Run makes every check. What keeps one from being made is a finding too.
func (c Checkup) Run(ctx context.Context) Report {
	var findings []Finding
	h, err := discover(ctx, c.ConfigPath)
	if err != nil {
		h, findings = host{cfg: config.Default()}, []Finding{badConfig(c.ConfigPath, err)}
	} else {
		findings = slices.Concat(c.checkConfigTrusted(), h.checkPlatform(), h.checkDevices(), h.checkDrivers(), h.checkService(), h.checkCDI(),
			h.checkEngines(ctx))
	}
	findings = append(findings, h.checkCgroups())
	if c.Probe {
		findings = append(findings, h.probe(ctx))
	}
	if c.Hadoop.Dir == "" {
		return Report{append(findings, checkInstalledExecutor()...)}
	}
	return Report{append(findings, c.Hadoop.check(ctx, h)...)}
}

func discover(ctx context.Context, configPath string) (host, error) {
	cfg, err := config.Load(configPath)
	if err != nil {
		return host{}, err
	}
	found, err := nodemanager.Discover(ctx, cfg)
	return host{cfg, found, true}, err
}

// checkConfigTrusted finds what the hook and the wrapper refuse. A file named with --config may not be in use yet.
func (c Checkup) checkConfigTrusted() []Finding {
	_, err := config.LoadTrusted(c.ConfigPath)
	if err == nil {
		return nil
	}
	finding := refusal("host.config", "the hook and the wrapper refuse this config", err)
	if c.ConfigPath != "" && !sameFile(c.ConfigPath, config.DefaultPath) {
		finding.Severity = Warning
	}
	return []Finding{finding}
}

func badConfig(path string, err error) Finding {
	path, _ = filepath.Abs(cmp.Or(path, config.DefaultPath)) // as the error has it
	finding := Finding{
		ID: "host.config", Severity: Error, Message: err.Error(), File: path, Line: textfile.Line(err),
		Fix: "fix the file, then run doctor again for the devices and the engines",
	}
	if errors.Is(err, fs.ErrPermission) {
		finding.Fix = "sudo accelgate doctor"
	}
	return finding
}

func (h host) configPath() string { return cmp.Or(h.cfg.Path(), config.DefaultPath) }
