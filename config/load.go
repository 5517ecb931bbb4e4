package config

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/BurntSushi/toml"

	"accelgate/internal/text/textfile"
)

const (
	maxFileBytes = 256 << 10
	maxNesting   = 32
)

// Load reads and checks the file, but for its devices: a mistake there must not
// stop a container that asks for none, so CheckDevices reports it. An empty path
// means DefaultPath, which may be absent.
func Load(path string) (*Config, error) { return load(path, Parse) }

func load(path string, parse func(path, text string) (*Config, error)) (*Config, error) {
	optional := path == ""
	if optional {
		path = DefaultPath
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	text, err := textfile.Read(path, maxFileBytes)
	if optional && errors.Is(err, fs.ErrNotExist) {
		return Default(), nil
	} else if err != nil {
		return nil, fmt.Errorf("config: %w", err)
	}
	return parse(path, text)
}

// Parse is Load for text that was read from the path.
func Parse(path, text string) (*Config, error) {
	src := source{path: path, text: text, whole: text}
	if err := src.checkNesting(); err != nil {
		return nil, err
	}
	cfg, meta, err := decode(text)
	if err != nil {
		return nil, src.explain(err)
	}
	src.keys, src.unknown = meta.Keys(), meta.Undecoded()
	cfg.source = src
	if err := src.checkKeys(); err != nil {
		return nil, err
	}
	cfg.derive()
	if err := cfg.check(); err != nil {
		return nil, err
	}
	return cfg, nil
}

// file holds back the [[device]] tables, so that they can fail by themselves.
type file struct {
	*Config
	Devices toml.Primitive `toml:"device"`
}

func decode(text string) (*Config, *toml.MetaData, error) {
	whole := file{Config: Default()}
	meta, err := toml.Decode(text, &whole)
	if err != nil {
		return nil, nil, err
	}
	if hasKey(meta.Keys(), "device") {
		whole.devicesErr = meta.PrimitiveDecode(whole.Devices, &whole.Config.Devices)
	}
	return whole.Config, &meta, nil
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
