// Package admit takes a container from its spec to its plan. The hook and the
// wrapper share it, and differ only in how they apply that plan.
package admit

import (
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
	"accelgate/internal/plan/driverfiles"
	"accelgate/internal/planner"
	"accelgate/internal/sys/proc"
)

// Container is one that is being created.
type Container struct {
	ID, Bundle string
	Spec       *ocispec.Spec
	// Extends keeps the devices that another way in has leased to this container.
	Extends bool
}

// Key names a container's lease. Ids repeat across engines, but not within a bundle.
func Key(bundle, id string) string { return filepath.Clean(bundle) + "#" + id }

// Holder describes the container for the ledger; the caller adds what keeps its lease alive.
func (c Container) Holder() lease.Holder {
	return lease.Holder{
		Key: Key(c.Bundle, c.ID), Container: c.ID,
		Command: strings.Join(c.Spec.Process.Args, " "), User: strconv.FormatUint(uint64(c.Spec.Process.User.UID), 10),
	}
}

// Ask reads the container's request, and logs one that is malformed.
func (c Container) Ask(cfg *config.Config) (ocispec.ContainerRequest, error) {
	ask, err := c.Spec.Request(cfg.Policy)
	if err != nil && proc.HostRoot() {
		return ask, lease.Refused(cfg, c.Holder(), "", err)
	}
	return ask, err
}

// Plan leases the devices to the holder, and readies the image for their
// driver. fixedEnv is for a caller that cannot set variables.
func (c Container) Plan(cfg *config.Config, ask ocispec.ContainerRequest, holder lease.Holder, fixedEnv bool) (devices.Plan, error) {
	plan, err := c.plan(cfg, ask, holder, fixedEnv)
	if err != nil && proc.HostRoot() {
		return plan, lease.Refused(cfg, holder, ask.Request.String(), err)
	}
	return plan, err
}

func (c Container) plan(cfg *config.Config, ask ocispec.ContainerRequest, holder lease.Holder, fixedEnv bool) (devices.Plan, error) {
	capabilities, err := driverfiles.Capabilities(c.Spec.Process.Env)
	if err == nil {
		err = c.checkDev()
	}
	if err != nil {
		return devices.Plan{}, err
	}
	needs := planner.Needs{Capabilities: capabilities, DriverOnly: ask.DriverOnly}
	plan, err := planner.Prepare(cfg, needs, func(inv devices.Inventory) ([]devices.Device, error) {
		switch {
		case len(ask.Request) == 0:
			return nil, nil
		case !proc.HostRoot():
			return grant.Rootless(cfg, inv, ask.Request)
		case c.Extends:
			return grant.TakeMore(cfg, inv, ask.Request, holder)
		}
		return grant.Take(cfg, inv, ask.Request, holder)
	})
	if err != nil && len(ask.Request) == 0 {
		// It asked for no device, so it starts as it would on a host with no driver.
		return devices.NewPlan(nil), nil
	} else if err != nil {
		return plan, err
	}
	err = driverfiles.ConfigureLoader(&plan, c.image(fixedEnv))
	return plan, err
}

// checkDev refuses a link: runtimes differ on where they then put nodes, and some have followed it onto the host.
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
