package fallback

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"accelgate/devices"
	"accelgate/executor/internal/job"
	"accelgate/internal/hadoop/hadoopconf"
)

// Site is what yarn-site.xml says about how the NodeManager finds and numbers its devices.
type Site struct {
	// Found is false if there is no yarn-site.xml. All else is then empty.
	Found   bool
	Plugins map[devices.Kind]Plugin
	// GPUsByMinor is true of NVIDIA's device plugin, which writes minors where the GPU plugin writes indices.
	GPUsByMinor bool
	// WebPort is 0 if it is not set.
	WebPort   int
	HTTPSOnly bool
}

// Plugin holds the settings of Hadoop's plugin for one kind of device.
type Plugin struct {
	On bool
	// UsesShim is true if the plugin discovers devices through accelgate's script.
	UsesShim bool
	// Listed is the operator's list of the devices that YARN manages, if there is one.
	Listed []hadoopconf.ListedDevice
}

// ReadSite reads the yarn-site.xml beside the executor's policy, or else the one in /etc/hadoop/conf.
func ReadSite(n *job.Node) (Site, error) {
	for _, dir := range []string{filepath.Dir(n.PolicyFile), "/etc/hadoop/conf"} {
		if _, err := os.Stat(filepath.Join(dir, hadoopconf.YarnSite)); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		r, err := ask(query{As: n.Manager, SiteDir: dir}, siteTimeout)
		if err != nil {
			err = fmt.Errorf("the NodeManager's device settings cannot be read: %w; see `accelgate doctor --hadoop-conf %s`", err, dir)
		}
		return r.Site, err
	}
	return Site{}, nil
}

func parseSite(dir string) (Site, error) {
	// The other files matter only for a ${…} or a final property, so a fault in them is left to doctor.
	files, _ := hadoopconf.ReadDirectory(dir, hadoopconf.CoreSite, hadoopconf.ResourceTypes)
	var failure error
	if files[hadoopconf.YarnSite], failure = hadoopconf.Read(filepath.Join(dir, hadoopconf.YarnSite)); failure != nil {
		return Site{}, failure
	}
	// The NodeManager does not pass its environment to the executor.
	view := files.View(func(string) (string, bool) { return "", false })
	get := func(name string) hadoopconf.Property {
		property, err := view.Get(name)
		failure = errors.Join(failure, err)
		return property
	}
	list := func(name string, parse func(string) []hadoopconf.ListedDevice) []hadoopconf.ListedDevice {
		items := parse(get(name).Trimmed())
		if at := slices.IndexFunc(items, func(item hadoopconf.ListedDevice) bool { return item.Minor < 0 }); at >= 0 {
			failure = errors.Join(failure, fmt.Errorf("%s has the item %.40q, which names no minor number", name, items[at].Text))
		}
		return items
	}
	plugin := func(kind devices.Kind, discovery string, listed []hadoopconf.ListedDevice) Plugin {
		return Plugin{
			On:       slices.Contains(get(hadoopconf.KeyPlugins).List(), hadoopconf.Resource(kind)),
			UsesShim: strings.Contains(get(discovery).Value, "/accelgate/yarn"), Listed: listed,
		}
	}
	fpgas := list(hadoopconf.KeyAllowedFPGAs, hadoopconf.ParseAllowedFPGAs)
	if len(fpgas) == 0 {
		fpgas = list(hadoopconf.KeyAvailableFPGAs, hadoopconf.ParseAvailableFPGAs)
	}
	gpu := plugin(devices.GPU, hadoopconf.KeyGPUDiscovery, list(hadoopconf.KeyAllowedGPUs, hadoopconf.ParseAllowedGPUs))
	address := get(hadoopconf.KeyWebAddress).Trimmed()
	site := Site{
		Found:   true,
		Plugins: map[devices.Kind]Plugin{devices.GPU: gpu, devices.FPGA: plugin(devices.FPGA, hadoopconf.KeyFPGAScript, fpgas)},
		GPUsByMinor: !gpu.On && slices.ContainsFunc(get(hadoopconf.KeyDeviceClasses).List(), func(class string) bool {
			return strings.HasSuffix(class, ".NvidiaGPUPluginForRuntimeV2")
		}),
		WebPort:   parsePort(address[strings.LastIndex(address, ":")+1:]),
		HTTPSOnly: strings.EqualFold(get(hadoopconf.KeyHTTPPolicy).Trimmed(), "HTTPS_ONLY"),
	}
	return site, failure
}

// parsePort returns 0 for what is not a port number.
func parsePort(text string) int {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0
	}
	return int(port)
}
