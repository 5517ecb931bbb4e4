package setup

import (
	"slices"

	"accelgate/internal/cli/setup/document"
)

// settings are all of an engine's files, in the order in which it reads them. The last to set a key wins.
type settings struct {
	profile
	layers []*file
}

func (h Host) readSettings(engine Engine, configFile string) (settings, error) {
	p, err := h.profile(engine, configFile)
	if err != nil {
		return settings{}, err
	}
	s := settings{profile: p}
	for _, path := range p.files {
		layer, err := readFile(p.syntax, path)
		if err != nil {
			return settings{}, err
		}
		s.layers = append(s.layers, layer)
	}
	return s, nil
}

// last returns the last file that has key, or else the first file.
func (s settings) last(key document.Key) *file {
	for _, layer := range slices.Backward(s.layers) {
		if layer.Has(key) {
			return layer
		}
	}
	return s.layers[0]
}

func (s settings) text(key document.Key) string { return s.last(key).Text(key) }

func (s settings) has(key document.Key) bool { return s.last(key).Has(key) }

func (s settings) targetFile() *file { return s.layers[slices.Index(s.files, s.target)] }

func (s settings) runtimeNames() []string {
	var names []string
	for _, layer := range s.layers {
		names = append(names, layer.Names(s.runtimes)...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
