package containers

import (
	"testing"

	"accelgate/internal/testrig"
)

// nvidia-docker#1730. crun pins its device program for systemd, and runc gives systemd a list.
func TestDevicesOutlastASystemdReload(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		testrig.UseEngines(t, testrig.Current)
		host := testrig.NewHost(t, 2, 0)
		systemd := testrig.StartSystemd(t)
		for _, name := range []string{"runc", "crun"} {
			host.Runtime = testrig.Tool(t, name)
			host.Save(t)
			for integration, way := range map[string]testrig.Integration{"hook": host.ByHook(t, name), "wrapper": host.ByWrapper(t)} {
				t.Run(name+"-"+integration, func(t *testing.T) {
					bundle := way.Bundle(t, testrig.Busybox(t), "gpu:1", idle()...)
					bundle.Spec.Linux.CgroupsPath = "system.slice:test:" + bundle.ID
					bundle.Save(t)
					call := func(args ...string) string {
						return systemd.Run(t, append([]string{"dash", "-c", `"$@" </dev/null >/run/out 2>&1; code=$?; while read -r line; do echo "$line"; done </run/out; exit $code`,
							"sh", way.Path, "--root", way.Root, "--systemd-cgroup"}, args...)...).Must(t)
					}
					call("run", "--detach", "--bundle", bundle.Dir, bundle.ID)
					defer call("delete", "--force", bundle.ID)
					for range 2 {
						host.CheckProbe(t, call(append([]string{"exec", bundle.ID}, host.Probe()...)...), "gpu1")
						systemd.Run(t, "systemctl", "daemon-reload").Must(t)
						// Any change of a setting makes systemd apply all of the unit's settings again.
						systemd.Run(t, "systemctl", "set-property", "--runtime", "test-"+bundle.ID+".scope", "TasksMax=500").Must(t)
					}
				})
			}
		}
	})
}
