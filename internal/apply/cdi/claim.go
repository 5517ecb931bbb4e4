package cdi

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"tags.cncf.io/container-device-interface/pkg/parser"
	specs "tags.cncf.io/container-device-interface/specs-go"

	"accelgate/devices"
	"accelgate/internal/apply/ocispec"
	"accelgate/internal/sys/tool"
)

const claimKind = "k8s.accelgate/claim"

// ClaimDevice is one device of a Kubernetes claim.
type ClaimDevice struct {
	// Name is unique within the claim.
	Name   string
	Device devices.Device
	// Lease is the key of the claim's lease. It is empty for admin access, which takes none.
	Lease string
}

// ClaimDeviceID is the CDI name by which the kubelet gives a container one device of a claim.
func ClaimDeviceID(uid string, member ClaimDevice) string {
	return claimKind + "=" + uid + "-" + member.Name
}

func claimPath(dir, uid string) (string, error) {
	if len(uid) < 2 || len(uid) > 128 || parser.ValidateDeviceName(uid) != nil {
		return "", fmt.Errorf("%.100q is not the uid of a claim", uid)
	}
	return filepath.Join(dir, "accelgate-claim-"+uid+".json"), nil
}

// WriteClaim writes the spec of a claim. Each device has a hook, which checks the claim's lease and brings the driver.
func (s Source) WriteClaim(dir, uid string, members []ClaimDevice) error {
	path, err := claimPath(dir, uid)
	if err != nil || len(members) == 0 {
		return err
	}
	s = s.withoutDriverFiles()
	// The claim is all that the container gets, whatever its image or its own variables ask of the wrapper.
	spec := specs.Spec{Version: version, Kind: claimKind, ContainerEdits: specs.ContainerEdits{Env: ocispec.AskingNothing()}}
	for _, member := range members {
		item := member.Device.Item()
		plan, err := s.describe(item)
		if err != nil {
			return err
		} else if len(plan.Devices) == 0 {
			return fmt.Errorf("%s is unusable, or not in policy.allowed; see accelgate list on the node", member.Device)
		}
		// An id stays true if indices shift before the container's next restart.
		if byID, err := devices.ParseRequest(string(item.Kind) + "=" + member.Device.ID); err == nil && len(byID) == 1 && byID[0].ID != "" {
			if found, _ := s.Inventory.Match(byID[0]); len(found) == 1 && member.Device.In(found) {
				item = byID[0]
			}
		}
		hook := &specs.Hook{
			HookName: "createRuntime", Path: s.Hook, Env: tool.Env(),
			Args: ocispec.ClaimHook{Lease: member.Lease, Request: item.String()}.Args(s.Config.Path()),
		}
		if name := uid + "-" + member.Name; !slices.ContainsFunc(spec.Devices, func(d specs.Device) bool { return d.Name == name }) {
			spec.Devices = append(spec.Devices, specs.Device{Name: name, ContainerEdits: editsFor(plan, hook)})
		}
	}
	return writeSpec(path, spec)
}

// RemoveClaim removes the spec of a claim, if there is one.
func RemoveClaim(dir, uid string) error {
	path, err := claimPath(dir, uid)
	if err == nil {
		err = os.Remove(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
