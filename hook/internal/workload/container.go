// Package workload describes an OCI container to pipeline.Admit. The hook and the wrapper share it, and
// differ only in how they apply the resulting plan.
package workload

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/apply/ocispec"
	"accelgate/internal/grant"
	"accelgate/internal/grant/lease"
	"accelgate/internal/pipeline"
	"accelgate/internal/plan/driverfiles"
	"accelgate/internal/sys/proc"
)

// Container is a container that a runtime is creating.
type Container struct {
	ID, Bundle string
	Spec       *ocispec.Spec
	// Extend keeps the devices that another integration has leased to this container.
	Extend bool
	// ByCDI is set if the engine has taken the container's nodes from a CDI spec.
	ByCDI bool
}

// Key names a container's lease. Ids repeat across engines, but not within a bundle.
func Key(bundle, id string) string { return filepath.Clean(bundle) + "#" + id }

// Holder describes the container for the ledger; the caller adds what keeps its lease alive.
func (c Container) Holder() lease.Holder {
	pod := c.Spec.Pod()
	holder := lease.Holder{
		Key: Key(c.Bundle, c.ID), Container: c.ID, Type: lease.Container,
		Owner: lease.AccountName(c.Spec.Annotations[lease.OwnerKey]), Name: cmp.Or(pod.Container, c.Spec.Annotations["nerdctl/name"]),
		Namespace: pod.Namespace, Pod: pod.Name,
		Command: strings.Join(c.Spec.Process.Args, " "), User: strconv.FormatUint(uint64(c.Spec.Process.User.UID), 10),
	}
	if pod.Namespace != "" { // a pod's user is its namespace, and its own annotations cannot name another
		holder.Type, holder.User, holder.Owner = lease.Kubernetes, pod.Namespace, ""
	}
	return holder
}

// Request reads the container's request. A malformed one is logged as a refusal.
func (c Container) Request(cfg *config.Config) (ocispec.ContainerRequest, error) {
	wanted, err := c.Spec.Request(cfg)
	if err != nil {
		return wanted, logRefusal(cfg, c.Holder(), "", err)
	}
	return wanted, nil
}

// Admit leases the devices to the holder, and configures the image's dynamic loader for their driver.
// The caller applies the plan's memory limit. fixedEnv is for a caller that cannot set environment variables.
func (c Container) Admit(cfg *config.Config, wanted ocispec.ContainerRequest, holder lease.Holder, fixedEnv bool) (devices.Plan, error) {
	holder.Joins = wanted.Token
	w := pipeline.Workload{Holder: holder, Request: wanted.Request, DriverOnly: wanted.DriverOnly, AnyVendor: c.Spec.HasGPUsFlag()}
	if c.Extend {
		w.Mode = pipeline.Extend
	}
	return c.admit(cfg, w, fixedEnv)
}

// AdmitLeased is Admit for devices that are leased already, which leased returns. The share is their lease's.
func (c Container) AdmitLeased(cfg *config.Config, share uint64, fixedEnv bool,
	leased func(devices.Inventory) ([]devices.Device, error),
) (devices.Plan, error) {
	assign := func(inv devices.Inventory) (grant.Assignment, error) {
		list, err := leased(inv)
		return grant.Assignment{Devices: list}, err
	}
	return c.admit(cfg, pipeline.Workload{Mode: pipeline.Leased, Holder: c.Holder(), Share: share, Assign: assign}, fixedEnv)
}

func (c Container) admit(cfg *config.Config, w pipeline.Workload, fixedEnv bool) (devices.Plan, error) {
	if err := c.checkDev(); err != nil {
		return devices.Plan{}, logRefusal(cfg, w.Holder, w.Request.String(), err)
	}
	if !cfg.Policy.AcceptAnnotation { // some engines let an image set annotations
		w.Holder.Owner = ""
	}
	w.Env, w.LimitsMemory, w.FixedNodes = c.Spec.Process.Env, true, c.ByCDI
	w.Image = func() (*driverfiles.Image, error) { return new(c.image(fixedEnv)), nil }
	return pipeline.Admit(cfg, w)
}

func logRefusal(cfg *config.Config, holder lease.Holder, request string, cause error) error {
	if !proc.HostRoot() {
		return cause
	}
	return lease.Refused(cfg, holder, request, cause)
}

// checkDev refuses an image whose /dev is a symbolic link. Runtimes differ on where they then create
// device nodes, and some have followed the link onto the host.
func (c Container) checkDev() error {
	root := c.Spec.RootIn(c.Bundle)
	info, err := os.Lstat(filepath.Join(root, "dev"))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.IsDir():
		return fmt.Errorf("/dev in the root filesystem %q is a link or a file; rebuild the image with /dev as a directory", root)
	}
	return nil
}

func (c Container) image(fixedEnv bool) driverfiles.Image {
	image := driverfiles.Image{
		Root: c.Spec.RootIn(c.Bundle), ReadOnly: c.Spec.Root.Readonly,
		Env: c.Spec.Process.Env, FixedEnv: fixedEnv, Scratch: c.Bundle,
	}
	for _, mount := range c.Spec.Mounts {
		own := devices.Mount{Destination: mount.Path()}
		if mount.IsBind() {
			if own.Source = mount.Source; !filepath.IsAbs(own.Source) {
				own.Source = filepath.Join(c.Bundle, own.Source)
			}
		}
		image.Mounts = append(image.Mounts, own)
	}
	return image
}
