package lease

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// TokenVariable is the environment variable in which a workload presents a lease's token.
const TokenVariable = "ACCELGATE_LEASE" //nolint:gosec // it is a name, and no secret

// maxDepth bounds a chain of joins by token.
const maxDepth = 4

func hashToken(token string) string {
	if token = strings.TrimSpace(token); token == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// Joining reports whether the holder wants devices of another lease.
func (h Holder) Joining() bool { return h.Joins != "" || h.Inside != "" }

// ToJoin returns the lease that a holder wants to join, or nil if it wants none.
func (l *Ledger) ToJoin(holder Holder) (*Lease, error) {
	switch hash := hashToken(holder.Joins); {
	case !holder.Joining():
		return nil, nil
	case holder.Inside != "":
		if parent := l.Find(holder.Inside); parent != nil && parent.Cgroup != "" && hasMember(parent.Cgroup, holder.Pid) {
			return parent, nil
		}
		return nil, errors.New("this runs inside another accelgate run, which has no devices; " +
			"ask for them there, or start this outside it")
	default:
		at := slices.IndexFunc(l.held, func(lease *Lease) bool { return hash != "" && lease.tokenHash == hash && lease.Alive() })
		if at < 0 {
			return nil, errors.New(TokenVariable + " is not the token of a live lease; " +
				"unset it, or get a new one from accelgate run or accelgate hold")
		}
		return l.held[at], l.checkJoinable(l.held[at])
	}
}

// checkJoinable keeps a chain of members from outliving, or multiplying, the lease that it began with.
func (l *Ledger) checkJoinable(parent *Lease) error {
	switch {
	case parent.lineage == "":
		return nil
	case l.Outermost(parent) == nil:
		return errors.New(TokenVariable + " is the token of a member whose lease has ended; unset it, and ask for devices anew")
	case parent.Share > 0 || strings.Count(parent.lineage, " ") >= maxDepth:
		return fmt.Errorf("%s is the token of a member that has a share, or is %d joins deep; use the token of the lease that it joined",
			TokenVariable, maxDepth)
	}
	return nil
}

// Outermost returns the lease that a chain of members began with, or nil if that has ended.
func (l *Ledger) Outermost(member *Lease) *Lease {
	key, _, _ := strings.Cut(member.lineage, " ")
	if outermost := l.Find(cmp.Or(key, member.Key)); outermost != nil && !outermost.Since.After(member.Since) {
		return outermost
	}
	return nil // a later lease may have its name
}

// Join makes a new lease a member of another, whose owner it takes. It stays a lease of its own, so
// its devices remain held if it outlives the other.
func (l *Lease) Join(parent *Lease) {
	l.lineage, l.Owner = parent.lineage+parent.Key+" ", parent.Owner
}

// Parent is the key of the lease that this one has joined, or empty.
func (l *Lease) Parent() string {
	keys := strings.TrimSuffix(l.lineage, " ")
	return keys[strings.LastIndexByte(keys, ' ')+1:]
}

// Members lists the leases that have joined one, directly or not. Some may prove not to be Alive.
func (l *Ledger) Members(parent *Lease) []*Lease {
	return slices.DeleteFunc(slices.Clone(l.held), func(lease *Lease) bool {
		return !strings.HasPrefix(lease.lineage, parent.lineage+parent.Key+" ") || lease.Since.Before(parent.Since)
	})
}
