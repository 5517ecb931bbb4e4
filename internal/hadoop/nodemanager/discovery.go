package nodemanager

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"accelgate/devices"
	"accelgate/internal/hadoop/hadoopconf"
	"accelgate/internal/inventory/vendortool"
)

// aoclTimeout is what the NodeManager gives `aocl diagnose`.
const aoclTimeout = 10 * time.Second

// A Property is a name and the value that it should have.
type Property struct{ Name, Value string }

// Discovery returns the properties that have the NodeManager list a kind of device through the shims.
func (p Prefix) Discovery(kind devices.Kind) []Property {
	if kind == devices.GPU {
		return []Property{{hadoopconf.KeyGPUDiscovery, p.Shims()}} // Hadoop 3.3 takes only a directory
	}
	return []Property{{hadoopconf.KeyFPGADiscovery, p.Shims() + "/aocl"}, {hadoopconf.KeyFPGAScript, p.Shims() + "/fpga-discovery"}}
}

// DiscoveryFault says why Hadoop's plugin for a kind cannot list this host's devices, or returns "".
func (s Settings) DiscoveryFault(ctx context.Context, kind devices.Kind, host Devices) string {
	if kind == devices.GPU {
		return s.gpuFault()
	}
	return s.fpgaFault(ctx, host)
}

// ListsByHand reports whether yarn-site.xml lists the devices of a kind, in place of discovery.
func (s Settings) ListsByHand(kind devices.Kind) bool {
	if kind == devices.GPU {
		list := s(hadoopconf.KeyAllowedGPUs)
		return !list.Valueless && list.Value != hadoopconf.AllDevices
	}
	return !s(hadoopconf.KeyAvailableFPGAs).Valueless
}

// UsesShims reports whether accelgate's shims list the devices of a kind.
func (s Settings) UsesShims(kind devices.Kind) bool {
	key := hadoopconf.KeyGPUDiscovery
	if kind == devices.FPGA {
		key = hadoopconf.KeyFPGAScript
	}
	return !s.ListsByHand(kind) && isShim(s(key).Value)
}

func isShim(path string) bool {
	target, err := filepath.EvalSymlinks(path)
	return err == nil && path != "" && strings.Contains(target+"/", "/lib/accelgate/yarn/")
}

func (s Settings) gpuFault() string {
	const program = "nvidia-smi"
	given := s(hadoopconf.KeyGPUDiscovery).Value
	switch info, err := os.Stat(given); {
	case s.ListsByHand(devices.GPU):
	case err != nil:
		if firstWith(program, "/usr/bin", "/bin", "/usr/local/nvidia/bin") == "" {
			return "the NodeManager finds no nvidia-smi on this host"
		}
	case info.IsDir() && !exists(filepath.Join(given, program)):
		return fmt.Sprintf("%q has no nvidia-smi", given)
	case !info.IsDir() && filepath.Base(given) != program:
		return fmt.Sprintf("the NodeManager refuses %q, which is not named nvidia-smi", given)
	}
	return ""
}

func firstWith(program string, dirs ...string) string {
	for _, dir := range dirs {
		if path := filepath.Join(dir, program); filepath.IsAbs(path) && exists(path) {
			return path
		}
	}
	return ""
}

// fpgaFault follows Hadoop's Intel plugin. It always needs an aocl. It takes the devices from a list in
// yarn-site.xml, or else from a script, or else from the output of `aocl diagnose`.
func (s Settings) fpgaFault(ctx context.Context, host Devices) string {
	vendor := s(hadoopconf.KeyFPGAVendorPlugin)
	if !vendor.Valueless && !strings.HasSuffix(vendor.Trimmed(), ".IntelFpgaOpenclPlugin") {
		return ""
	}
	aocl, script := s(hadoopconf.KeyFPGADiscovery).Value, s(hadoopconf.KeyFPGAScript)
	info, err := os.Stat(aocl)
	if err != nil {
		dirs := append([]string{os.Getenv("ALTERAOCLSDKROOT") + "/bin"}, filepath.SplitList(os.Getenv("PATH"))...)
		if aocl = firstWith("aocl", dirs...); aocl == "" {
			return "the NodeManager finds no aocl on this host"
		}
	}
	switch {
	case err == nil && info.IsDir():
		return fmt.Sprintf("%q is a directory, and the FPGA plugin needs the path of aocl itself", aocl)
	case s.ListsByHand(devices.FPGA):
	case !script.Valueless && !exists(script.Value):
		return fmt.Sprintf("the FPGA discovery script %q does not exist", script.Value)
	case !script.Valueless:
	case isShim(aocl):
		return "accelgate's aocl shim lists no devices, and no FPGA discovery script is set"
	default:
		return guessedNodeFault(ctx, aocl, host)
	}
	return ""
}

// guessedNodeFault finds YARN-9265. Hadoop reads a name from `aocl diagnose`, such as pac_a10_f200000, and
// takes /dev/NAME for the device node. That holds for boards whose driver has nodes named acl*, and not for
// an Intel PAC, whose node is /dev/intel-fpga-port.N or /dev/dfl-port.N.
func guessedNodeFault(ctx context.Context, aocl string, host Devices) string {
	var output string
	if filepath.Base(aocl) == "aocl" {
		ctx, cancel := context.WithTimeout(ctx, aoclTimeout)
		defer cancel()
		output, _ = vendortool.Text(ctx, hadoopconf.KeyFPGADiscovery, aocl, nil, "diagnose") // it exits 1 on success too
	}
	names := regexp.MustCompile(`(?m)Passed.*\((\w+)\)\s*$`).FindAllStringSubmatch(output, -1)
	for _, name := range names {
		if !exists("/dev/" + name[1]) {
			return fmt.Sprintf("Hadoop takes /dev/%s for the device node of an FPGA that aocl lists, and there is no such file", name[1])
		}
	}
	if len(names) > 0 {
		return ""
	}
	// aocl did not answer: it may need the NodeManager's environment, or be unsafe for root to run.
	namedByAOCL := func(node devices.Node) bool { return strings.HasPrefix(filepath.Base(node.Source()), "acl") }
	for _, fpga := range host.Offered(devices.FPGA) {
		if !slices.ContainsFunc(fpga.Device.Nodes, namedByAOCL) {
			return fmt.Sprintf("Hadoop guesses an FPGA's device node from its name in aocl, and %s has no such node", fpga.Device)
		}
	}
	return ""
}
