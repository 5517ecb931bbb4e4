package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"accelgate/devices"
	"accelgate/internal/text/suggest"
)

// check normalises spaces and letter case, and refuses values that cannot work.
func (c *Config) check() error {
	for _, check := range []func() error{c.checkPaths, c.checkProviders, c.checkPolicy, c.checkAllocation} {
		if err := check(); err != nil {
			return err
		}
	}
	if c.Discovery.Timeout.Duration == 0 {
		return c.errorAt("discovery.timeout", errors.New(`the timeout must be greater than zero; write "10s"`))
	}
	return nil
}

func (c *Config) checkPaths() error {
	for _, setting := range []struct {
		key      string
		path     *string
		optional bool
	}{
		{"state_dir", &c.StateDir, false},
		{"data_dir", &c.DataDir, false},
		{"discovery.root", &c.Discovery.Root, false},
		{"discovery.driver_root", &c.Discovery.DriverRoot, false},
		{"discovery.nvidia_smi", &c.Discovery.NvidiaSMI, true},
		{"discovery.aocl", &c.Discovery.AOCL, true},
		{"discovery.script", &c.Discovery.Script, true},
		{"runtime.path", &c.Runtime.Path, true},
	} {
		*setting.path = strings.TrimSpace(*setting.path)
		if *setting.path == "" && setting.optional {
			continue
		}
		if err := checkAbsolute(*setting.path); err != nil {
			return c.errorAt(setting.key, err)
		}
		*setting.path = filepath.Clean(*setting.path)
	}
	return nil
}

func checkAbsolute(path string) error {
	if !filepath.IsAbs(path) {
		return fmt.Errorf("%.200q is not an absolute path; start it with /", path)
	}
	return nil
}

func (c *Config) checkProviders() error {
	return c.checkNames("discovery.providers", "provider", c.Discovery.Providers, Providers())
}

// checkNames brings each name of a key's list into lower case, and refuses one that is not known.
func (c *Config) checkNames(key, noun string, names, known []string) error {
	for i, name := range names {
		name = strings.ToLower(strings.TrimSpace(name))
		if !slices.Contains(known, name) {
			nearest, _ := suggest.Nearest(name, known)
			return c.errorAt(key, fmt.Errorf("unknown %s %.60q; did you mean %q? They are %s", noun, name, nearest, strings.Join(known, ", ")))
		}
		names[i] = name
	}
	return nil
}

func (c *Config) checkPolicy() error {
	allowed, err := parseDeviceList(c.Policy.Allowed)
	if err != nil {
		return c.errorAt("policy.allowed", err)
	}
	c.allowed, c.allowedText = allowed, c.Policy.Allowed
	if _, err := parseDeviceList(c.Policy.Reprogram); err != nil {
		return c.errorAt("policy.reprogram", err)
	}
	if err := c.checkNames("policy.allow_features", "feature", c.Policy.AllowFeatures, Features()); err != nil {
		return err
	}
	mode := []string{c.Policy.ToolkitMode}
	if err := c.checkNames("policy.toolkit_mode", "mode", mode, []string{ToolkitLegacy, ToolkitCDI}); err != nil {
		return err
	}
	c.Policy.ToolkitMode = mode[0]
	if err := checkPatterns(c.Policy.ExtraNodes); err != nil {
		return c.errorAt("policy.extra_nodes", err)
	}
	if err := checkPatterns(c.Policy.ExtraMounts); err != nil {
		return c.errorAt("policy.extra_mounts", err)
	}
	return nil
}

// AllowedDevices is policy.allowed, parsed. Do not modify the result.
func (c *Config) AllowedDevices() devices.Request {
	if c.Policy.Allowed == c.allowedText {
		return c.allowed
	}
	allowed, _ := parseDeviceList(c.Policy.Allowed) // set by the program, not loaded; an invalid value allows nothing
	return allowed
}

func parseDeviceList(text string) (devices.Request, error) {
	request, err := devices.ParseRequest(text)
	if err != nil {
		return nil, err
	}
	if request.Counts() {
		return nil, errors.New("a count request names no particular device; list the devices, as in gpu=0,1")
	}
	if slices.ContainsFunc(request, isQualified) {
		return nil, errors.New("a list of devices takes no qualifier; name the devices, as in gpu=0,1")
	}
	return request, nil
}

func checkPatterns(entries []string) error {
	for _, entry := range entries {
		host, inside := splitPaths(entry)
		if err := checkAbsolute(host); err != nil {
			return err
		}
		if _, err := filepath.Match(host, ""); err != nil {
			return fmt.Errorf("%.200q is not a valid pattern; close each [ with ]", host)
		}
		if host != inside && strings.ContainsAny(host, "*?[") {
			return fmt.Errorf("%.200q maps a pattern to a single path; drop the pattern or the second path", entry)
		}
	}
	return nil
}
