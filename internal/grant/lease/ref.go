package lease

import (
	"fmt"
	"iter"
	"strconv"
	"strings"

	"accelgate/devices"
)

// DeviceRef refers to one device of a lease. It is stored as "!gpu=0:1/ID/NODES/PARENT": a "!"
// if the device is held exclusively, its name at the time of the grant, and digests of its id,
// its node paths and, for a MIG instance, its GPU's id. The name is only shown, because indices
// shift when a device is removed. Either of the first two digests finds the device again.
type DeviceRef struct {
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

func refTo(device devices.Device, exclusive bool) DeviceRef {
	return DeviceRef{device.String(), exclusive, identify(&device)}
}

func (c DeviceRef) encode() string {
	text := fmt.Sprintf("%s/%x/%x/%x", c.Name, uint32(c.id), uint32(c.nodes), uint32(c.parent))
	if c.Exclusive {
		return "!" + text
	}
	return text
}

func (l *Lease) addRef(ref DeviceRef) {
	if text := ref.encode(); !strings.Contains(" "+l.refs+" ", " "+text+" ") {
		l.refs, l.line = strings.TrimSpace(l.refs+" "+text), ""
	}
}

// Refs lists the lease's devices.
func (l *Lease) Refs() iter.Seq[DeviceRef] {
	return func(yield func(DeviceRef) bool) {
		for text := range strings.FieldsSeq(l.refs) {
			var ref DeviceRef
			text, ref.Exclusive = strings.CutPrefix(text, "!")
			ref.Name, text, _ = strings.Cut(text, "/")
			for _, field := range [...]*digest{&ref.id, &ref.nodes, &ref.parent} {
				var digits string
				digits, text, _ = strings.Cut(text, "/")
				number, _ := strconv.ParseUint(digits, 16, 32) // the ledger's checksum vouches for it
				*field = digest(number)
			}
			if !yield(ref) {
				return
			}
		}
	}
}

// Names lists the lease's devices as they were named when it began.
func (l *Lease) Names() []string {
	var names []string
	for ref := range l.Refs() {
		names = append(names, ref.Name)
	}
	return names
}

// Exclusive reports whether any of its devices is held exclusively.
func (l *Lease) Exclusive() bool { return strings.Contains(l.refs, "!") }
