package confine

import (
	"errors"
	"io/fs"
	"slices"

	"accelgate/devices"
	"accelgate/executor/internal/fallback"
	"accelgate/executor/internal/job"
)

// Call is one module call.
type Call struct {
	// Kind is nil for --module-devices.
	Kind            *KindCall
	Allowed, Denied []Number
	// RemoveCgroup makes way for a second plugin. Before Hadoop 3.5, the GPU plugin and then the FPGA plugin
	// each make the container's cgroup, and the second fails the job if it exists. No rule is lost,
	// because the launch applies them all again.
	RemoveCgroup bool
}

// RecordCall applies a module call's rules, and stores the call for the launch.
func RecordCall(n *job.Node, container string, call Call) error {
	group, err := deviceCgroup(n, container)
	if err == nil {
		defer group.Close()
	} else if !errors.Is(err, fs.ErrNotExist) || len(call.Denied) > 0 {
		return err // Hadoop's executor too needs the cgroup only if it has a rule to write
	}
	err = withStore(n, func(s store) error {
		state, err := s.find(container)
		if err != nil {
			return err
		}
		if state == nil || state.launched() { // a relaunch starts afresh
			state = &jobState{Container: container}
		}
		state.NoCgroupSince = 0
		if group == nil || call.RemoveCgroup {
			state.NoCgroupSince = fallback.Now()
		}
		if group != nil {
			if err := group.deny(call.Denied); err != nil {
				return err
			}
			state.Cgroup = group.Path()
		}
		state.add(call, group)
		return s.save(state)
	})
	if err == nil && group != nil && call.RemoveCgroup {
		return group.remove()
	}
	return err
}

func (c *Calls) add(call Call, group *openCgroup) {
	c.Allowed = append(c.Allowed, call.Allowed...)
	c.Denied = append(c.Denied, Without(call.Denied, c.Denied)...)
	if call.Kind == nil {
		return
	}
	added := *call.Kind
	added.Called = fallback.Now()
	if added.CgroupMade = added.Called; group != nil {
		added.CgroupMade = fallback.At(group.made)
	}
	c.Kinds = append(slices.DeleteFunc(c.Kinds, func(old KindCall) bool { return old.Kind == added.Kind }), added)
}

const seenFile = "named"

// Seen holds the numbers that the NodeManager has excluded since it started, and so is known to manage.
//
// Where no list says which devices YARN manages, only this tells a job that was given an unavailable
// device, and must fail, from a job that was merely left an unmanaged one, as every job on the node is.
type Seen map[devices.Kind][]int

// ForgetSeen is for the NodeManager's start, when its list of devices may have changed.
func ForgetSeen(n *job.Node) error {
	if !stored(n, seenFile) {
		return nil
	}
	return withStore(n, func(s store) error { return s.remove(seenFile) })
}

func (s store) addSeen(calls []KindCall) (Seen, error) {
	seen, grew := Seen{}, false
	if err := read(s, seenFile, &seen); err != nil {
		return nil, err
	}
	for _, call := range calls {
		if more := Without(call.Excluded, seen[call.Kind]); len(more) > 0 {
			seen[call.Kind], grew = append(seen[call.Kind], more...), true
		}
	}
	if !grew {
		return seen, nil
	}
	return seen, write(s, seenFile, &seen)
}

// Without returns the items that are not among others, each once.
func Without[T comparable](items, others []T) []T {
	seen := make(map[T]bool, len(items)+len(others))
	for _, other := range others {
		seen[other] = true
	}
	var kept []T
	for _, item := range items {
		if !seen[item] {
			kept, seen[item] = append(kept, item), true
		}
	}
	return kept
}
