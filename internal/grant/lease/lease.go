// Package lease keeps the ledger of who holds which device, the queue for
// devices, the drains and the audit log. No program has to end a lease: it is alive
// for as long as its holder's process or cgroup is.
package lease

import (
	"cmp"
	"fmt"
	"time"

	"accelgate/internal/sys/proc"
	"accelgate/internal/text/printable"
)

const (
	maxLabel = 256
	// Keys and cgroups cannot be cut short as labels are. This is room for a path and an id.
	maxKeyBytes = 8 << 10
	// A container that outlives a signal by this long has ignored it.
	stoppingLasts = 2 * time.Minute
	// A lasting lease is tied to the first process, which lives until the reboot.
	initPid = 1
)

// Type is the kind of workload that holds a lease.
type Type string

// The types of holder.
const (
	Container  Type = "container"
	Run        Type = "run"
	Hold       Type = "hold"
	YARN       Type = "yarn"
	Kubernetes Type = "kubernetes"
	Slurm      Type = "slurm"
)

// Holder is the workload that a lease belongs to.
type Holder struct {
	// Key is a bundle and id, a YARN container id, or a run's name.
	Key string
	// Alias is a second key, for callers that cannot know the first: a
	// runtime's kill and delete are given no bundle.
	Alias string
	// Container, Command and User are only shown.
	Container, Command, User string
	// Pid keeps the lease alive while that process lives.
	Pid int
	// Cgroup is a directory, which may not exist yet. It keeps the lease alive
	// while it has a process.
	Cgroup string
	// Lasting makes the lease last until Drop or a reboot, once it is granted.
	Lasting bool
	// Prestart is set by the prestart hook, which may be configured twice and must act once.
	Prestart bool

	Type Type
	// Name is what the holder's user calls it. Namespace and Pod are set under Kubernetes.
	Name, Namespace, Pod string
	// Owner is the account that the devices are counted against. It is empty if nobody knows.
	Owner string

	// Token lets other workloads join this lease. Only its hash is stored.
	Token string
	// Joins is the token of a lease to join. Inside is the key of one in whose cgroup
	// the holder's process runs. Neither is stored.
	Joins, Inside string
}

// Lease is the devices that a holder has or, in the queue, waits for.
type Lease struct {
	Holder
	Request string
	Since   time.Time
	// Share is the memory that is promised to the holder on each of its GPUs, or 0 for no limit.
	Share uint64
	// Keep is how long the lease outlives its holder.
	Keep time.Duration

	refs     string        // see Refs
	started  uint64        // the process's start, in ticks since boot
	inode    uint64        // the cgroup's, once it is known to be the holder's
	signaled time.Duration // the uptime at which it was told to stop, or 0
	ended    time.Duration // the uptime at which a holder with Keep was found dead, or 0
	view     uint64        // see cgroupView

	tokenHash string
	lineage   string // the keys of the leases that it has joined, outermost first, each followed by a space

	size, passed uint64 // of a waiter: how many devices it wants, and how many later jobs went first

	line  string // as it was read; empty once changed
	state liveness
}

type liveness int

const (
	unchecked liveness = iota
	alive
	dead
)

func newLease(holder Holder, request string) (*Lease, error) {
	lease := &Lease{Holder: holder.sanitized(), Request: request, Since: time.Now(), tokenHash: hashToken(holder.Token), state: alive}
	if holder.Lasting && holder.Pid == 0 {
		holder.Pid = initPid
	}
	return lease, lease.bind(holder.Pid, holder.Cgroup)
}

// bind ties the lease to a process and a cgroup.
func (l *Lease) bind(pid int, cgroup string) error {
	if longest := max(len(l.Key), len(l.Alias), len(cgroup)); longest > maxKeyBytes {
		return fmt.Errorf("the container's id, bundle path or cgroup path has %d bytes, over the limit of %d; use a shorter one",
			longest, maxKeyBytes)
	}
	l.Pid, l.Cgroup, l.started, l.inode, l.line = pid, cgroup, 0, 0, ""
	if cgroup != "" {
		l.view = cgroupView()
	}
	if pid <= 0 && cgroup == "" {
		return fmt.Errorf("%s has neither a process nor a cgroup, so nothing would end its lease", l)
	}
	if pid <= 0 {
		return nil
	}
	process, err := proc.ReadStat(pid)
	if err != nil {
		return fmt.Errorf("process %d of %s cannot hold a lease: %w", pid, l, err)
	}
	l.started = process.Started
	if cgroup != "" && hasMember(cgroup, pid) {
		l.inode = inodeOf(cgroup)
	}
	return nil
}

func (h Holder) sanitized() Holder {
	h.Container, h.Command, h.User = plain(h.Container, maxLabel), plain(h.Command, maxLabel), plain(h.User, maxLabel)
	h.Name, h.Namespace, h.Pod = plain(h.Name, maxLabel), plain(h.Namespace, maxLabel), plain(h.Pod, maxLabel)
	h.Owner, h.Type = plain(h.Owner, maxLabel), cmp.Or(h.Type, Container)
	h.Token, h.Joins, h.Inside = "", "", ""
	return h
}

// IsClaim reports whether the holder is a Kubernetes claim, and not a pod that asked the wrapper.
func (h Holder) IsClaim() bool { return h.Type == Kubernetes && h.Lasting }

// Account is the holder's owner or, if that is unknown, its user inside the container.
func (h Holder) Account() string { return cmp.Or(h.Owner, h.User) }

func (h Holder) answersTo(key string) bool {
	return key != "" && (h.Key == key || h.Alias == key)
}

// String describes the holder for an operator. A refusal must not show it to another tenant.
func (h Holder) String() string {
	noun := "container"
	switch h.Type {
	case Run, Slurm:
		noun = "job"
	case Hold:
		noun = "hold"
	}
	if h.IsClaim() {
		noun, h.Container = "claim", h.Namespace+"/"+h.Name
	}
	name := fmt.Sprintf("%s %q", noun, cmp.Or(h.Container, h.Key))
	h.User = h.Account()
	switch {
	case h.User != "" && h.Command != "":
		return fmt.Sprintf("%s (%.60q, user %s)", name, h.Command, h.User)
	case h.User != "":
		return fmt.Sprintf("%s (user %s)", name, h.User)
	case h.Command != "":
		return fmt.Sprintf("%s (%.60q)", name, h.Command)
	}
	return name
}

// plain makes others' text safe to print, and cuts it to limit characters.
func plain(text string, limit int) string {
	return printable.Line(fmt.Sprintf("%.*s", limit, text))
}
