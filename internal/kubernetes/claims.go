package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	resource "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"

	"accelgate/config"
	"accelgate/devices"
	"accelgate/internal/apply/cdi"
	"accelgate/internal/grant"
	"accelgate/internal/grant/lease"
	"accelgate/internal/inventory"
	"accelgate/internal/pipeline"
)

const (
	claimKeyPrefix = "claim:"
	apiTimeout     = 10 * time.Second
)

// driver keeps no state of its own: a prepared claim is a lease in the ledger and a CDI spec, and both outlive this process.
type driver struct {
	node, configPath, hook, specDir string
	client                          kubernetes.Interface
	fail                            context.CancelCauseFunc
}

type fatalError struct{ error }

// load reads the config and the inventory as they are now.
func (d *driver) load() (*config.Config, devices.Inventory, error) {
	cfg, err := config.LoadTrusted(d.configPath)
	if err != nil {
		return nil, devices.Inventory{}, err
	}
	inv, err := inventory.Load(cfg)
	return cfg, inv, err
}

// PrepareResourceClaims implements kubeletplugin.DRAPlugin.
func (d *driver) PrepareResourceClaims(_ context.Context, claims []*resource.ResourceClaim) (map[types.UID]kubeletplugin.PrepareResult, error) {
	results := map[types.UID]kubeletplugin.PrepareResult{}
	for _, claim := range claims {
		prepared, err := d.prepare(claim)
		if results[claim.UID] = (kubeletplugin.PrepareResult{Devices: prepared, Err: err}); err != nil {
			slog.Warn("a claim cannot be prepared", "namespace", claim.Namespace, "claim", claim.Name, "cause", err)
		}
	}
	return results, nil
}

func (d *driver) prepare(claim *resource.ResourceClaim) (prepared []kubeletplugin.Device, err error) {
	cfg, inv, err := d.load()
	if err != nil {
		return nil, err
	}
	holder := holderOf(claim)
	var members []cdi.ClaimDevice
	var toLease, monitored []devices.Device
	for _, result := range claim.Status.Allocation.Devices.Results {
		if result.Driver != DriverName {
			continue
		}
		at := slices.IndexFunc(inv.Devices, func(device devices.Device) bool { return deviceName(device) == result.Device })
		if at < 0 || result.Pool != d.node {
			return nil, fmt.Errorf("the scheduler allocated %.100q of %.100q, which the node %s does not have; delete the pod, and create it again",
				result.Device, result.Pool, d.node)
		}
		member := cdi.ClaimDevice{Name: result.Device, Device: inv.Devices[at]}
		if result.AdminAccess == nil || !*result.AdminAccess {
			member.Lease, toLease = holder.Key, append(toLease, member.Device)
		} else if member.Name += "-admin"; !cfg.Policy.AllowMonitor {
			return nil, errors.New("admin access opens devices whoever holds them, and this node does not allow that; set policy.allow_monitor = true")
		} else {
			monitored = append(monitored, member.Device)
		}
		members = append(members, member)
		prepared = append(prepared, kubeletplugin.Device{
			Requests: []string{result.Request}, PoolName: result.Pool, DeviceName: result.Device,
			CDIDeviceIDs: []string{cdi.ClaimDeviceID(string(claim.UID), member)},
		})
	}
	taken, err := take(cfg, holder, toLease)
	if err != nil {
		return nil, err
	}
	if err = lease.Monitored(cfg, holder, monitored); err == nil {
		err = cdi.Source{Config: cfg, Inventory: inv, Hook: d.hook}.WriteClaim(d.specDir, string(claim.UID), members)
	}
	if err != nil && taken {
		err = errors.Join(err, lease.Drop(cfg, holder.Key, nil))
	}
	return prepared, err
}

func holderOf(claim *resource.ResourceClaim) lease.Holder {
	holder := lease.Holder{
		Type: lease.Kubernetes, Key: claimKeyPrefix + string(claim.UID), Container: string(claim.UID), Lasting: true,
		Namespace: claim.Namespace, User: claim.Namespace, Name: claim.Name,
	}
	if len(claim.Status.ReservedFor) > 0 {
		holder.Pod = claim.Status.ReservedFor[0].Name
	}
	return holder
}

// take leases the devices, and reports whether it had to. A claim that has its lease keeps it, even if a device has been drained since.
func take(cfg *config.Config, holder lease.Holder, list []devices.Device) (taken bool, err error) {
	ledger, err := lease.Read(cfg)
	if err != nil || len(list) == 0 || ledger.Find(holder.Key) != nil {
		return false, err
	}
	_, err = pipeline.Admit(cfg, pipeline.Workload{
		Mode: pipeline.Assigned, Holder: holder, DevicesOnly: true,
		Assign: func(devices.Inventory) (grant.Assignment, error) {
			return grant.Assignment{Scheduler: "Kubernetes", Devices: list, Exclusive: list}, nil
		},
	})
	return err == nil, err
}

// UnprepareResourceClaims implements kubeletplugin.DRAPlugin.
func (d *driver) UnprepareResourceClaims(_ context.Context, claims []kubeletplugin.NamespacedObject) (map[types.UID]error, error) {
	results := map[types.UID]error{}
	for _, claim := range claims {
		results[claim.UID] = d.unprepare(string(claim.UID))
	}
	return results, nil
}

// unprepare removes the spec first, so that no container can start on devices that have been released.
func (d *driver) unprepare(uid string) error {
	cfg, err := config.LoadTrusted(d.configPath)
	if err == nil {
		err = cdi.RemoveClaim(d.specDir, uid)
	}
	if err != nil {
		return err
	}
	if err := lease.Drop(cfg, claimKeyPrefix+uid, nil); err != nil {
		return err
	}
	return lease.ForgetUsers(cfg, claimKeyPrefix+uid)
}

// releaseVanished ends the leases of claims that are gone, once their containers have ended too.
// A tenant can delete a claim from under its running pod.
func (d *driver) releaseVanished(ctx context.Context) {
	cfg, err := config.LoadTrusted(d.configPath)
	if err != nil {
		return // publishUntilDone reports it
	}
	ledger, err := lease.Read(cfg)
	if err != nil {
		return
	}
	for _, held := range ledger.Live() {
		uid, isClaim := strings.CutPrefix(held.Key, claimKeyPrefix)
		if !isClaim || !d.isGone(ctx, held, uid) {
			continue
		}
		if lease.CloseToUsers(cfg, held.Key) != nil || lease.HasUsers(cfg, held.Key) {
			continue
		}
		slog.Info("released the devices of a claim that is gone", "namespace", held.Namespace, "claim", held.Name, "error", d.unprepare(uid))
	}
}

// isGone is false in doubt, as when the API server does not answer.
func (d *driver) isGone(ctx context.Context, held *lease.Lease, uid string) bool {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	claim, err := d.client.ResourceV1().ResourceClaims(held.Namespace).Get(ctx, held.Name, meta.GetOptions{})
	return apierrors.IsNotFound(err) || err == nil && (string(claim.UID) != uid || claim.Status.Allocation == nil)
}

// HandleError implements kubeletplugin.DRAPlugin.
func (d *driver) HandleError(_ context.Context, err error, message string) {
	if slog.Error(message, "cause", err); !errors.Is(err, kubeletplugin.ErrRecoverable) {
		d.fail(fatalError{fmt.Errorf("%s: %w", message, err)})
	}
}
