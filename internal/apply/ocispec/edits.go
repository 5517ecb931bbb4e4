package ocispec

import (
	"encoding/json"
	"reflect"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// Edits are additions to a spec's lists. Nothing is ever changed in place, so they can be undone.
type Edits struct {
	Nodes         []specs.LinuxDevice       `json:"nodes,omitempty"`
	Rules         []specs.LinuxDeviceCgroup `json:"rules,omitempty"`
	Mounts        []Mount                   `json:"mounts,omitempty"`
	Env           []string                  `json:"env,omitempty"`
	CreateRuntime []specs.Hook              `json:"create_runtime,omitempty"`
}

type listItem interface {
	specs.LinuxDevice | specs.LinuxDeviceCgroup | Mount | string | specs.Hook
}

type direction bool

const (
	adding   direction = true
	removing direction = false
)

func (e Edits) change(root *object, d direction) {
	changeList(root, d, e.Nodes, "linux", "devices")
	changeList(root, d, e.Rules, "linux", "resources", "devices")
	changeList(root, d, e.Mounts, "mounts")
	changeList(root, d, e.Env, "process", "env")
	changeList(root, d, e.CreateRuntime, "hooks", "createRuntime")
}

// changeList adds at the end, where a rule or environment variable wins over earlier ones, and removes from there.
func changeList[Item listItem](parent *object, d direction, ours []Item, path ...string) {
	if len(ours) == 0 {
		return
	}
	for ; len(path) > 1; path = path[1:] {
		parent = parent.child(path[0])
	}
	items := parent.list(path[0])
	for _, item := range ours {
		if d == removing {
			items = withoutLast(items, item)
			continue
		}
		raw, err := json.Marshal(item)
		parent.note(path[0], err)
		items = append(items, raw)
	}
	parent.setList(path[0], items)
}

// withoutLast compares values, since another program may have written the spec again since.
func withoutLast[Item listItem](items []json.RawMessage, ours Item) []json.RawMessage {
	for at, raw := range slices.Backward(items) {
		var item Item
		if json.Unmarshal(raw, &item) == nil && reflect.DeepEqual(item, ours) {
			return slices.Delete(items, at, at+1)
		}
	}
	return items
}

func (s *Spec) edit(change func(root *object)) error {
	root := decodeObject(s.raw, new(error))
	change(root)
	raw, err := root.encode()
	if err == nil {
		s.raw = raw
	}
	return err
}
