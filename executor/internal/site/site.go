// Package site reads from yarn-site.xml how the NodeManager finds and numbers its devices.
package site

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"accelgate/devices"
	"accelgate/executor/internal/job"
	"accelgate/internal/hadoop/hadoopconf"
)

const plugins = "yarn.nodemanager.resource-plugins"

// Site is the file's settings. It is empty if the file cannot be read.
type Site struct{ hadoopconf.Config }

// Read reads the file with the NodeManager's rights. It need not be root's: that account chooses a job's devices anyway.
func Read(n *job.Node) Site {
	var properties []hadoopconf.Property
	err := n.Manager.As(func() (err error) {
		for _, dir := range []string{filepath.Dir(n.PolicyFile), "/etc/hadoop/conf"} {
			if properties, err = hadoopconf.Read(dir + "/yarn-site.xml"); !errors.Is(err, fs.ErrNotExist) {
				break
			}
		}
		return err
	})
	if err != nil {
		properties = nil
	}
	return Site{hadoopconf.Merge(func(string) (string, bool) { return "", false }, properties)}
}

func (s Site) list(name string) []string {
	property, err := s.Get(name)
	if err != nil {
		return nil
	}
	return property.List()
}

// Schedules reports whether the kind's plugin is on.
func (s Site) Schedules(kind devices.Kind) bool {
	return slices.Contains(s.list(plugins), "yarn.io/"+string(kind))
}

// AsksStandIn reports whether the NodeManager discovers the kind through accelgate's script.
func (s Site) AsksStandIn(kind devices.Kind) bool {
	name := plugins + ".gpu.path-to-discovery-executables"
	if kind == devices.FPGA {
		name = plugins + ".fpga.device-discovery-script"
	}
	return slices.ContainsFunc(s.list(name), func(path string) bool { return strings.Contains(path, "/accelgate/yarn") })
}

// NamesGPUsByMinor is true of NVIDIA's device plugin, which writes minors where the GPU plugin writes indices.
func (s Site) NamesGPUsByMinor() bool {
	return !s.Schedules(devices.GPU) && slices.ContainsFunc(s.list("yarn.nodemanager.pluggable-device-framework.device-classes"),
		func(class string) bool { return strings.HasSuffix(class, ".NvidiaGPUPluginForRuntimeV2") })
}

// Card is an item of the operator's list.
type Card struct {
	Index int // YARN's; only a GPU has one
	Minor int
}

// Cards is the operator's list of the cards that YARN manages, or nil.
func (s Site) Cards(kind devices.Kind) []Card {
	prefix := plugins + "." + string(kind)
	for _, name := range []string{prefix + ".allowed-" + string(kind) + "-devices", prefix + ".available-devices"} {
		if cards := parseCards(s.list(name)); len(cards) > 0 {
			return cards
		}
	}
	return nil
}

// parseCards reads items such as 1, 0:1 and acl0/243:1. Anything else, such as auto, is no list.
func parseCards(items []string) []Card {
	var cards []Card
	for _, item := range items {
		if item == "" {
			continue
		}
		parts := strings.Split(item, ":")
		minor, err := strconv.Atoi(strings.TrimSpace(parts[len(parts)-1]))
		if err != nil {
			return nil
		}
		index, _ := strconv.Atoi(strings.TrimSpace(parts[0]))
		cards = append(cards, Card{index, minor})
	}
	return cards
}
