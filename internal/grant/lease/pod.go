package lease

import (
	"os"
	"slices"
	"strings"

	"accelgate/config"
	"accelgate/internal/sys/cgroup"
)

// Renew passes a live lease to the container that now stands for its holder, and returns it. It is nil if there was none.
func Renew(cfg *config.Config, holder Holder) (renewed *Lease, err error) {
	err = visit(cfg, func(l *Lease) bool { return l.Key == holder.Key }, func(lease *Lease) {
		if lease.Alive() {
			lease.Container, lease.Alias, lease.signaled, lease.line = holder.sanitized().Container, holder.Alias, 0, ""
			renewed = lease
		}
	})
	return renewed, err
}

// EndFinishedIn ends the leases of a pod's containers that no longer run. Call it when another container
// of that pod starts for the first time: those before it are then init containers, which have finished.
func EndFinishedIn(cfg *config.Config, podCgroup string) error {
	return visit(cfg, func(l *Lease) bool { return l.Cgroup == podCgroup && l.Name != "" }, func(lease *Lease) {
		children, err := os.ReadDir(podCgroup)
		runs := slices.ContainsFunc(children, func(child os.DirEntry) bool {
			return strings.Contains(child.Name(), lease.Container) && cgroup.Populated(podCgroup+"/"+child.Name())
		})
		if err == nil && !runs && !lease.processLives() {
			lease.state = dead
		}
	})
}
