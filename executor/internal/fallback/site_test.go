package fallback

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/executor/internal/job"
	"accelgate/internal/hadoop/hadoopconf"
	"accelgate/internal/hadoop/numbering"
)

// siteOf parses a yarn-site.xml with the names and values, beside a core-site.xml that sets "gpus".
func siteOf(t *testing.T, pairs ...string) (Site, error) {
	t.Helper()
	dir := t.TempDir()
	for name, pairs := range map[string][]string{hadoopconf.YarnSite: pairs, hadoopconf.CoreSite: {"gpus", "0:2,1:0"}} {
		text := "<configuration>"
		for pair := range slices.Chunk(pairs, 2) {
			text += fmt.Sprintf("<property><name>%s</name><value>%s</value></property>", pair[0], pair[1])
		}
		if err := os.WriteFile(dir+"/"+name, []byte(text+"</configuration>"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return parseSite(dir)
}

func threeGPUs() (*job.Node, devices.Inventory) {
	cfg := config.Default()
	var inv devices.Inventory
	for index, vendor := range []string{"amd", "nvidia", "nvidia"} {
		inv.Devices = append(inv.Devices, devices.Device{Kind: devices.GPU, Index: index, Vendor: vendor, Minor: &index})
	}
	return &job.Node{Config: cfg, Policy: &cfg.Executor}, inv
}

func TestSiteSettings(t *testing.T) {
	site, err := siteOf(t, hadoopconf.KeyPlugins, " yarn.io/gpu\n", hadoopconf.KeyAllowedGPUs, "${gpus}",
		hadoopconf.KeyAllowedFPGAs, "auto", hadoopconf.KeyAvailableFPGAs, "acl0/243:5",
		hadoopconf.KeyWebAddress, "${yarn.nodemanager.hostname}:18042", hadoopconf.KeyHTTPPolicy, "HTTPS_ONLY")
	if err != nil {
		t.Fatal(err)
	}
	n, inv := threeGPUs()
	gpu, fpga := site.Plugins[devices.GPU], site.Plugins[devices.FPGA]
	got := fmt.Sprint(gpu.On, gpu.Numbers(n, inv, devices.GPU), fpga.On, fpga.Numbers(n, inv, devices.FPGA), site.WebPort, site.HTTPSOnly)
	if want := "true [2 0] false [5] 18042 true"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestASiteThatCannotBeReadIsAnError(t *testing.T) {
	for value, want := range map[string]string{"<": "malformed XML", "0,1": `"0"`, "${env.GPUS}": "names no minor"} {
		if _, err := siteOf(t, hadoopconf.KeyAllowedGPUs, value); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", value, err, want)
		}
	}
}

func TestGPUsAreResolved(t *testing.T) {
	shim := []string{hadoopconf.KeyGPUDiscovery, "/usr/lib/accelgate/yarn"}
	realSMI := []string{hadoopconf.KeyPlugins, "yarn.io/gpu"}
	second := func(total int) assignedGPUs { return assignedGPUs{Positions: []int{1}, Total: total} }
	for name, c := range map[string]struct {
		site []string
		gpus GPUs
		want string
	}{
		"none":                       {shim, GPUs{}, " false"},
		"named by the service":       {shim, GPUs{assigned: assignedGPUs{Minors: []int{2}, Positions: []int{0}}, numbers: []string{"0"}}, "gpu=2 false"},
		"named by the plugin":        {realSMI, GPUs{assigned: second(2), numbers: []string{"0"}}, "gpu=1 false"},
		"deduced in the shim's list": {shim, GPUs{assigned: second(3)}, "gpu=1 true"},
		"deduced in NVIDIA's list":   {realSMI, GPUs{assigned: second(2)}, "gpu=2 true"},
		"deduced in a written list":  {[]string{hadoopconf.KeyAllowedGPUs, "7:0,3:2"}, GPUs{assigned: second(2)}, "gpu=0 true"},
		"a list of another length":   {shim, GPUs{assigned: second(4)}, "has 4 GPUs, where 3 were expected"},
		"it could be either list":    {nil, GPUs{assigned: second(3)}, "where 0 were expected"},
		"a position out of range":    {shim, GPUs{assigned: assignedGPUs{Positions: []int{-1}, Total: 3}}, "does not name them"},
		"an unknown minor":           {shim, GPUs{assigned: assignedGPUs{Minors: []int{9}, Positions: []int{0}}}, "minor 9, which this node lacks"},
	} {
		var err error
		if c.gpus.site, err = siteOf(t, c.site...); err != nil {
			t.Fatal(err)
		}
		gpus, deduced, err := c.gpus.Resolve(threeGPUs())
		got := fmt.Sprint(devices.Names(gpus), " ", deduced)
		if got != c.want && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestFilterManaged(t *testing.T) {
	_, inv := threeGPUs()
	scheme := numbering.Scheme{Devices: inv.Devices, Kind: devices.GPU}
	for name, c := range map[string]struct {
		allowed, listed, seen []int
		kept, managed         string
	}{
		"no list":                   {nil, nil, []int{1}, "gpu=0,gpu=2", "gpu=1"},
		"yarn-site.xml's list":      {nil, []int{0, 1}, []int{1}, "gpu=0", "gpu=0,gpu=1"},
		"the executor's list":       {[]int{1, 2}, nil, []int{1}, "gpu=2", "gpu=1"},
		"a list that is not in use": {nil, []int{0}, []int{1}, "gpu=0,gpu=2", "gpu=1"},
	} {
		candidates, _ := scheme.Split([]int{1})
		kept, managed := FilterManaged(scheme, candidates, c.allowed, c.listed, c.seen)
		if devices.Names(kept) != c.kept || devices.Names(managed) != c.managed {
			t.Errorf("%s: kept %s and managed %s", name, devices.Names(kept), devices.Names(managed))
		}
	}
}
