package lease

import (
	"fmt"
	"iter"
	"strconv"
	"strings"

	"accelgate/devices"
)

// Claim is one device of a lease. It is written as "!gpu=0:1/ID/NODES/PARENT":
// the mark of an exclusive hold, the name at the time, and three digests. Indices
// shift when a card goes and ids can be edited, so either digest finds it again.
type Claim struct {
	Name      string
	Exclusive bool

	identity
}

type identity struct{ id, nodes, parent digest }

// digest is an FNV-1a hash, made without allocating; 0 stands for no text. Two
// that collide can only make a device look held.
type digest uint32

func (d digest) with(kind devices.Kind, text string) digest {
	if text == "" {
		return d
	}
	const offset, prime = 2166136261, 16777619
	d ^= offset
	for _, part := range [...]string{string(kind), text} {
		for i := range len(part) {
			d = (d ^ digest(part[i])) * prime
		}
	}
	return d
}

func identify(device *devices.Device) identity {
	var own identity
	own.id, own.parent = own.id.with(device.Kind, device.ID), own.parent.with(device.Kind, device.Parent)
	for _, node := range device.Nodes {
		if !node.Optional {
			own.nodes = own.nodes.with(device.Kind, node.Source())
		}
	}
	return own
}

func claimOn(device devices.Device, exclusive bool) Claim {
	return Claim{device.String(), exclusive, identify(&device)}
}

func (c Claim) encode() string {
	text := fmt.Sprintf("%s/%x/%x/%x", c.Name, uint32(c.id), uint32(c.nodes), uint32(c.parent))
	if c.Exclusive {
		return "!" + text
	}
	return text
}

func (l *Lease) claim(claim Claim) {
	if text := claim.encode(); !strings.Contains(" "+l.claims+" ", " "+text+" ") {
		l.claims, l.line = strings.TrimSpace(l.claims+" "+text), ""
	}
}

// Claims lists the lease's devices.
func (l *Lease) Claims() iter.Seq[Claim] {
	return func(yield func(Claim) bool) {
		for text := range strings.FieldsSeq(l.claims) {
			var claim Claim
			text, claim.Exclusive = strings.CutPrefix(text, "!")
			claim.Name, text, _ = strings.Cut(text, "/")
			for _, field := range [...]*digest{&claim.id, &claim.nodes, &claim.parent} {
				var digits string
				digits, text, _ = strings.Cut(text, "/")
				number, _ := strconv.ParseUint(digits, 16, 32) // the ledger's checksum vouches for it
				*field = digest(number)
			}
			if !yield(claim) {
				return
			}
		}
	}
}

// Names lists the lease's devices as they were named when it began.
func (l *Lease) Names() []string {
	var names []string
	for claim := range l.Claims() {
		names = append(names, claim.Name)
	}
	return names
}

// Exclusive reports whether any device is the holder's alone.
func (l *Lease) Exclusive() bool { return strings.Contains(l.claims, "!") }
