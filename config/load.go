package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/BurntSushi/toml"

	"accelgate/internal/sys/proc"
	"accelgate/internal/sys/safefs"
	"accelgate/internal/text/textfile"
	"accelgate/internal/text/tomlfile"
)

const maxFileBytes = 256 << 10

// Load reads and checks the file. An empty path means DefaultPath, which may be absent. A mistake in a
// [[device]] table must not stop a container that asks for no device, so it is left to CheckDevices.
func Load(path string) (*Config, error) { return load(textfile.Open, path) }

// LoadForStart is Load.
func LoadForStart(path string) (*Config, error) { return Load(path) }

// LoadTrusted is Load for a program that may run as root. For the host's root, it fails if
// another user could change the file, state_dir or data_dir. For anyone else it is Load.
func LoadTrusted(path string) (*Config, error) {
	if !proc.HostRoot() {
		return Load(path)
	}
	cfg, err := load(safefs.OpenConfigured, path)
	if err == nil {
		err = cfg.checkDirsTrusted()
	}
	if err != nil {
		return nil, err
	}
	return cfg, nil
}

// checkDirsTrusted leaves other failures, such as a directory that does not exist yet, to the code that uses it.
func (c *Config) checkDirsTrusted() error {
	for _, setting := range [][2]string{{"state_dir", c.StateDir}, {"data_dir", c.DataDir}} {
		err := safefs.CheckConfigured(setting[1])
		if _, untrusted := errors.AsType[*safefs.UntrustedError](err); untrusted {
			return fmt.Errorf("%s: %w", setting[0], err)
		}
	}
	return nil
}

func load(open func(path string) (*os.File, error), path string) (*Config, error) {
	optional := path == ""
	if optional {
		path = DefaultPath
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	text, err := textfile.ReadWith(open, path, maxFileBytes)
	if optional && errors.Is(err, fs.ErrNotExist) {
		return Default(), nil
	} else if err != nil {
		return nil, fmt.Errorf("config: %w", err)
	}
	return Parse(path, text)
}

// Parse is Load for text that was read from the path.
func Parse(path, text string) (*Config, error) {
	file := tomlfile.File{Path: path, Text: text}
	cfg, ok := decodePlain(file)
	if !ok {
		var err error
		if cfg, err = decode(file); textfile.Line(err) != 0 {
			return nil, err
		} else if err != nil {
			return nil, source{File: file}.explainValue(err, false)
		}
	}
	if err := cfg.source.checkKeys(); err != nil {
		return nil, err
	}
	cfg.derive()
	if err := cfg.check(); err != nil {
		return nil, err
	}
	return cfg, nil
}

// document decodes the [[device]] tables in a second step, so that they can fail by themselves.
type document struct {
	*Config
	Devices toml.Primitive `toml:"device"`
}

func decode(file tomlfile.File) (*Config, error) {
	cfg := Default()
	whole := document{Config: cfg}
	meta, err := file.Decode(&whole)
	if err != nil {
		return nil, err
	}
	if hasKey(meta.Keys(), "device") {
		cfg.devicesErr = meta.PrimitiveDecode(whole.Devices, &cfg.Devices)
	}
	cfg.source = source{file, meta.Keys(), meta.Undecoded()}
	return cfg, nil
}

// derive fills in the defaults that depend on other keys.
func (c *Config) derive() {
	if !c.Defines("discovery.driver_root") {
		c.Discovery.DriverRoot = c.Discovery.Root
	}
	// Two configs with separate state must not share drains either.
	if stateDir := filepath.Clean(strings.TrimSpace(c.StateDir)); !c.Defines("data_dir") && stateDir != defaultStateDir {
		c.DataDir = filepath.Join(defaultDataDir, strings.NewReplacer("%", "%25", "/", "%2F").Replace(stateDir))
	}
}
