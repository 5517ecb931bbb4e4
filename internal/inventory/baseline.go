package inventory

import (
	"maps"
	"slices"
	"syscall"
	"time"

	"accelgate/config"
	"accelgate/devices"
)

// A baseline is the state of the host when a discovery begins. Only that discovery's result
// says which paths matter, so this has the fingerprints of those that the last one named.
type baseline struct {
	began  time.Time
	stamps map[devices.Watch]uint64
}

func newBaseline(cfg *config.Config, known []devices.Watch) baseline {
	b := baseline{time.Now(), map[devices.Watch]uint64{}}
	for _, watch := range known {
		b.stamps[watch] = fingerprint(cfg, []devices.Watch{watch}, nil)
	}
	return b
}

// changed reports whether a path, of those known before or found since, has changed.
func (b baseline) changed(cfg *config.Config, found []devices.Watch) bool {
	added := slices.DeleteFunc(slices.Clone(found), func(watch devices.Watch) bool {
		_, known := b.stamps[watch]
		return known
	})
	return slices.ContainsFunc(slices.AppendSeq(added, maps.Keys(b.stamps)), func(watch devices.Watch) bool {
		var stat syscall.Stat_t
		err := syscall.Stat(watch.Path, &stat)
		if stat.Mode&syscall.S_IFMT == syscall.S_IFCHR {
			return false // discovery itself creates missing nodes
		} else if stamp, known := b.stamps[watch]; known {
			return stamp != fingerprint(cfg, []devices.Watch{watch}, nil)
		}
		// The times of the kernel's own files mean nothing, and one in the future is from before the clock was set back.
		at := time.Unix(stat.Ctim.Unix())
		return err == nil && !watch.Content && at.After(b.began) && !at.After(time.Now())
	})
}
