package workload

import (
	"path/filepath"
	"strings"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/apply/ocispec"
	"accelgate/internal/grant"
	"accelgate/internal/grant/lease"
	"accelgate/internal/sys/cgroup"
)

// PodCgroup returns the directory of the cgroup that the kubelet made for the container's pod, or "".
// The pause container keeps a process in it for as long as the pod runs.
func (c Container) PodCgroup() string {
	uid, path := c.Spec.Pod().UID, c.Spec.Linux.CgroupsPath
	if uid == "" {
		return ""
	}
	parent := filepath.Dir(filepath.Clean(path))
	if slice, _, bySystemd := strings.Cut(path, ":"); bySystemd {
		// The slice a-b.slice is in a.slice, and a hyphen of the uid is written as an underscore.
		parent, uid = "/", strings.ReplaceAll(uid, "-", "_")
		parts := strings.Split(strings.TrimSuffix(filepath.Base(slice), ".slice"), "-")
		for i := range parts {
			parent = filepath.Join(parent, strings.Join(parts[:i+1], "-")+".slice")
		}
	}
	// Some engines let an image set annotations, but none lets it choose its cgroup.
	group, known := cgroup.At(parent)
	if !known || !filepath.IsAbs(parent) || !strings.HasSuffix(strings.TrimSuffix(parent, ".slice"), "pod"+uid) {
		return ""
	}
	return group.Dir
}

// AdmitInPod is Admit for a lease that lasts as long as the pod whose cgroup the holder has. A container that has crashed
// gets its devices again, and the containers that take their request from the pod's annotation all get the same ones.
func (c Container) AdmitInPod(cfg *config.Config, wanted ocispec.ContainerRequest, holder lease.Holder) (devices.Plan, error) {
	if holder.Key = "pod:" + c.Spec.Pod().UID + "/" + holder.Name; wanted.PodWide {
		holder.Key, holder.Name = "pod:"+c.Spec.Pod().UID, ""
	}
	renewed, err := lease.Renew(cfg, holder)
	if err != nil {
		return devices.Plan{}, err
	} else if renewed != nil {
		return c.AdmitLeased(cfg, renewed.Share, false, func(inv devices.Inventory) ([]devices.Device, error) {
			return grant.Again(cfg, inv, holder.Key)
		})
	}
	if err := lease.EndFinishedIn(cfg, holder.Cgroup); err != nil {
		return devices.Plan{}, err
	}
	return c.Admit(cfg, wanted, holder, false)
}
