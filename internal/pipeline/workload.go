package pipeline

import (
	"context"
	"slices"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/grant"
	"accelgate/internal/grant/lease"
	"accelgate/internal/inventory"
	"accelgate/internal/plan/driverfiles"
)

// Mode says how a workload gets its devices.
type Mode int

const (
	// Lease takes a lease now, or refuses. A rootless engine cannot write the ledger, and takes none.
	Lease Mode = iota
	// Extend is Lease, but keeps the devices that another integration has leased to the same holder.
	Extend
	// Queue is Lease, but waits for busy devices.
	Queue
	// Assigned leases the devices that a scheduler chose.
	Assigned
	// Leased takes nothing, for a workload whose devices are leased already: by its Kubernetes claim, or its pod.
	Leased
	// Preview takes nothing, and answers as Lease would now.
	Preview
	// Describe takes nothing and ignores leases. It is for a CDI spec, which is used much later.
	Describe
)

func (m Mode) takesLease() bool { return m != Preview && m != Describe }

// Workload is a container, a YARN job or a host command that is about to start.
type Workload struct {
	Mode Mode
	// Holder names the workload in the ledger, and says what keeps its lease alive.
	Holder lease.Holder

	// Request is what the workload asked for. It is empty for no device.
	Request devices.Request
	// AnyVendor is for Docker's --gpus, which names GPUs as NVIDIA's whatever the host has.
	AnyVendor bool
	// Assign replaces Request in modes Assigned and Leased. It returns devices of the inventory that it is
	// given, and may be called again with a newer one.
	Assign func(devices.Inventory) (grant.Assignment, error)
	// Wait is for mode Queue.
	Wait Wait
	// Inventory, if the caller has already loaded it, is used in place of the cache.
	Inventory *devices.Inventory

	// DriverOnly brings NVIDIA's driver files even with no GPU.
	DriverOnly bool
	// DevicesOnly skips the plan's nodes, mounts and environment. It is for a plain YARN
	// process, which uses the host's own files.
	DevicesOnly bool
	// Env is the workload's environment, which may name the parts of the driver that it needs.
	Env []string
	// Image returns the files that the driver is to be added to. It can be slow, so it is called
	// only if there is a driver to add. The image's environment then replaces Env.
	Image func() (*driverfiles.Image, error)
	// FixedNodes is for CDI names, whose nodes the engine has already chosen.
	FixedNodes bool
	// LimitsMemory promises that the integration applies the plan's MemoryLimit. Otherwise a limit is refused.
	LimitsMemory bool
	// Share is the memory that it may use on each GPU, if that is not in the request.
	Share uint64

	leased  bool           // an earlier pass through the pipeline took the lease
	current *config.Config // the config that pass ended with
}

// Wait is how a workload waits in the queue; see grant.Wait.
type Wait struct {
	Context context.Context
	Report  func(reason string)
	Check   func() error
	// Config reads the config again.
	Config func() (*config.Config, error)
}

// reloadingWait is Wait with a way to load the inventory as well.
func (w *Workload) reloadingWait() grant.Wait {
	reload := func(rediscover bool) (cfg *config.Config, inv devices.Inventory, err error) {
		if cfg, err = w.Wait.Config(); err != nil {
			return nil, inv, err
		}
		if rediscover {
			inv, err = inventory.Reload(cfg)
		} else {
			inv, err = w.cachedInventory(cfg)
		}
		return cfg, inv, err
	}
	return grant.Wait{Context: w.Wait.Context, Report: w.Wait.Report, Check: w.Wait.Check, Reload: reload}
}

func (w *Workload) wantsNothing() bool {
	return w.Assign == nil && len(w.Request) == 0 && !w.DriverOnly && !w.Holder.Joining()
}

func (w *Workload) cachedInventory(cfg *config.Config) (devices.Inventory, error) {
	if w.Inventory != nil {
		return *w.Inventory, nil
	}
	return inventory.Load(cfg)
}

// forHostsVendor turns a request for NVIDIA's GPUs into one for the GPUs that a host without any has.
func forHostsVendor(request devices.Request, inv devices.Inventory) devices.Request {
	vendor := ""
	for _, device := range inv.Devices {
		if device.Vendor == "nvidia" {
			return request
		} else if device.Kind == devices.GPU && !device.Integrated && vendor == "" {
			vendor = device.Vendor
		}
	}
	request = slices.Clone(request)
	for i := range request {
		if request[i].Vendor == "nvidia" {
			request[i].Vendor = vendor
		}
	}
	return request
}

// optionalDriverError marks a failure that does not stop the workload: it asked for the driver and
// for no device, so it starts as it would on a host that has no driver.
type optionalDriverError struct{ error }

func (e optionalDriverError) Unwrap() error { return e.error }

func (w *Workload) markOptional(err error) error {
	if w.DriverOnly && len(w.Request) == 0 && !w.Holder.Joining() {
		return optionalDriverError{err}
	}
	return err
}
