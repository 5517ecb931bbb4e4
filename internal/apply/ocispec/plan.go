package ocispec

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"accelgate/devices"
)

// NodeMode lets any user of a container open its nodes: images lack the host's groups.
const NodeMode fs.FileMode = 0o666

// Apply adds the plan to the spec.
func (s *Spec) Apply(plan devices.Plan) error {
	edits, err := s.EditsFor(plan)
	if err != nil {
		return err
	}
	return s.edit(func(root *object) { edits.change(root, adding) })
}

type specNode struct {
	Path, Type   string
	Major, Minor uint32
}

// EditsFor returns what the spec lacks of the plan.
func (s *Spec) EditsFor(plan devices.Plan) (Edits, error) {
	var given struct {
		Linux struct {
			Devices   []specNode
			Resources struct{ Devices []json.RawMessage }
		}
	}
	if err := json.Unmarshal(s.raw, &given); err != nil {
		return Edits{}, fmt.Errorf("not an OCI spec: %w", err)
	}
	edits := Edits{Env: plan.Env}
	if len(plan.Nodes) > 0 && len(given.Linux.Resources.Devices) == 0 {
		// With no rule at all, runc refuses every device but crun allows them.
		edits.Rules = append(edits.Rules, specs.LinuxDeviceCgroup{Access: "rwm"})
	}
	for _, node := range plan.Nodes {
		major, minor := int64(node.Major), int64(node.Minor)
		edits.Rules = append(edits.Rules, specs.LinuxDeviceCgroup{
			Allow: true, Type: node.Type(), Major: &major, Minor: &minor, Access: "rw",
		})
		at := slices.IndexFunc(given.Linux.Devices, func(n specNode) bool { return filepath.Clean(n.Path) == node.Path })
		if at < 0 && s.InVolume(node.Path) {
			continue // the container sees the host's own nodes there
		} else if at < 0 {
			edits.Nodes = append(edits.Nodes, specs.LinuxDevice{
				Path: node.Path, Type: node.Type(), Major: major, Minor: minor, FileMode: new(NodeMode),
			})
			continue
		}
		if other := given.Linux.Devices[at]; other.Major != node.Major || other.Minor != node.Minor ||
			(other.Type == "b") != node.Block {
			return Edits{}, fmt.Errorf("the container already has another device (%d:%d) at %q; drop that --device, or give it another path",
				other.Major, other.Minor, node.Path)
		}
	}
	for _, mount := range plan.Mounts {
		if _, taken := s.MountAt(mount.Destination); !taken {
			edits.Mounts = append(edits.Mounts, Mount{
				Destination: mount.Destination, Type: "bind", Source: mount.Source,
				Options: []string{"bind", "ro", "nosuid", "nodev", "private"},
			})
		}
	}
	return edits, nil
}
