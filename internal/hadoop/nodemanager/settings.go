package nodemanager

import (
	"cmp"
	"context"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/hadoop/hadoopconf"
	"accelgate/internal/hadoop/numbering"
	"accelgate/internal/inventory/discovery"
)

// Settings returns the value in force of one of the NodeManager's properties.
type Settings func(name string) hadoopconf.Property

// IsTrue reads a boolean property that is off by default.
func (s Settings) IsTrue(name string) bool { return strings.EqualFold(s(name).Trimmed(), "true") }

// Plugins splits the list as the NodeManager does: at commas only, and a blank item counts.
func (s Settings) Plugins() []string {
	var plugins []string
	for _, item := range strings.FieldsFunc(s(hadoopconf.KeyPlugins).Value, func(r rune) bool { return r == ',' }) {
		plugins = append(plugins, strings.Trim(item, " \t\r\n"))
	}
	return plugins
}

// DevicePluginResource returns the resource type under which accelgate's plugin for the device
// framework schedules a kind of device, or "" if that plugin is off.
func (s Settings) DevicePluginResource(kind devices.Kind) string {
	class := map[devices.Kind]string{devices.GPU: "AccelgateGpuPlugin", devices.FPGA: "AccelgateFpgaPlugin"}[kind]
	if !s.IsTrue(hadoopconf.KeyDeviceFramework) || !slices.Contains(s(hadoopconf.KeyDeviceClasses).List(), "accelgate.yarn."+class) {
		return ""
	}
	return cmp.Or(s("accelgate.yarn."+string(kind)+".resource-name").Trimmed(), hadoopconf.Resource(kind))
}

// ModuleEnabled reports whether the executor's module "gpu", "fpga" or "devices" is on.
func ModuleEnabled(policy config.Executor, module string) bool {
	return map[string]bool{"gpu": policy.GPU.Enabled, "fpga": policy.FPGA.Enabled, "devices": policy.Devices.Enabled}[module]
}

// UsesCapacityScheduler reports whether the ResourceManager needs a resource calculator for devices.
func (s Settings) UsesCapacityScheduler() bool {
	scheduler := s(hadoopconf.KeyScheduler)
	return scheduler.Valueless || strings.HasSuffix(scheduler.Trimmed(), "CapacityScheduler")
}

// Dirs lists the directories that a property such as KeyLocalDirs names, if this host has them.
func (s Settings) Dirs(name string) []string {
	dirs := s(name).List()
	for i, dir := range dirs {
		dirs[i] = strings.TrimPrefix(dir, "file://")
	}
	return slices.DeleteFunc(dirs, func(dir string) bool { return !exists(dir) })
}

// Account returns the owner of the NodeManager's local directories, or else "yarn". No file names that account.
func (s Settings) Account() string {
	for _, dir := range s.Dirs(hadoopconf.KeyLocalDirs) {
		if uid, _ := Owners(dir); uid != 0 {
			if owner, err := user.LookupId(strconv.Itoa(uid)); err == nil {
				return owner.Username
			}
		}
	}
	return "yarn"
}

// Owners returns a file's uid and gid, or root's if it does not exist.
func Owners(path string) (uid, gid int) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, 0
	}
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
}

// Devices is what a host can give to YARN.
type Devices struct {
	Inventory devices.Inventory
	// Allowed is policy.allowed.
	Allowed devices.Request
}

// Discover finds the host's devices anew, and leaves the inventory cache alone.
func Discover(ctx context.Context, cfg *config.Config) (Devices, error) {
	if err := cfg.CheckDevices(); err != nil {
		return Devices{}, err
	}
	return Devices{discovery.Run(ctx, cfg).Stat(), cfg.AllowedDevices()}, nil
}

// Offered lists the devices of a kind as the shims do.
func (d Devices) Offered(kind devices.Kind) []numbering.Offered {
	return numbering.OfferAllowed(d.Inventory, d.Allowed, kind)
}
