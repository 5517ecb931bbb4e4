package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"accelgate/internal/apply/cdi"
	"accelgate/internal/cli/setup"
	"accelgate/internal/inventory/sysfs"
	"accelgate/internal/sys/tool"
)

// checkPlatform finds the hosts whose GPUs have another driver altogether.
func (h host) checkPlatform() []Finding {
	root := sysfs.Root(h.cfg.Discovery.Root)
	var name string
	switch {
	case root.Exists("/dev/dxg") || strings.Contains(strings.ToLower(root.Text("/proc/sys/kernel/osrelease")), "microsoft"):
		name = "WSL 2"
	case root.Exists("/etc/nv_tegra_release") || root.Exists("/dev/nvhost-gpu") || root.Exists("/dev/nvgpu"):
		name = "Jetson"
	default:
		return nil
	}
	return []Finding{{
		ID: "host.platform", Severity: Error, Message: name + " is not supported: accelgate cannot find or isolate its GPU",
		Fix: "use NVIDIA's container toolkit on this host",
	}}
}

// checkDockerCDI finds a Docker that could use our CDI names, but has the feature off.
func checkDockerCDI(ctx context.Context, found setup.EngineConfig) []Finding {
	if found.Engine != setup.Docker || found.CDI == "true" || !slices.ContainsFunc(cdi.Installed(""), func(f cdi.File) bool { return f.Ours }) {
		return nil
	}
	dockerd, err := tool.Find("dockerd")
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, versionTimeout)
	defer cancel()
	output, _ := tool.Output(ctx, dockerd, "--version")
	var major, minor int
	if _, err := fmt.Sscanf(string(output), "Docker version %d.%d", &major, &minor); err != nil || major < 25 ||
		found.CDI == "" && slices.Compare([]int{major, minor}, []int{28, 2}) >= 0 {
		return nil
	}
	return []Finding{{
		ID: "host.docker-cdi", Severity: Warning, File: found.File,
		Message: fmt.Sprintf("Docker %d.%d has CDI turned off, so --device accelgate/gpu=0 fails", major, minor),
		Fix:     fmt.Sprintf(`add "features": {"cdi": true} to %s, and restart Docker`, found.File),
	}}
}
