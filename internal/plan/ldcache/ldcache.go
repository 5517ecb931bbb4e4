// Package ldcache reads and writes glibc's /etc/ld.so.cache, so that no
// ldconfig has to run. The layout is that of glibc's dl-cache.h.
package ldcache

import (
	"cmp"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"strings"
)

// MaxSize bounds a cache, and the sum of its names. Real ones are a hundredth of it.
const MaxSize = 16 << 20

const (
	oldMagic, oldHeader, oldEntry = "ld.so-1.7.0", 16, 12
	newMagic, newHeader, newEntry = "glibc-ld.so.cache1.1", 48, 24

	extensionMagic = 0xeaa42174
	hwcapsSection  = 1
	// An entry with this bit lies in a glibc-hwcaps directory, which its low half numbers.
	hwcapsBit = 1 << 62
	maxPath   = 4096
)

// ErrDamaged is for a file that the loader would not use either.
var ErrDamaged = errors.New("not a loader cache")

// Entry tells the loader where a library is.
type Entry struct {
	Name, Path string
	// Flags name the ABI; see Flags.
	Flags     uint32
	osVersion uint32
	hwcap     uint64
}

// Cache is the file's content. The zero value is an empty cache.
type Cache struct {
	// Entries are in the loader's order, in which it bisects.
	Entries []Entry
	hwcaps  []string
}

// Flags returns the ABI of 64-bit libraries on a GOARCH; on "386", of 32-bit ones.
func Flags(goarch string) uint32 {
	const libc6 = 0x0003
	return libc6 | map[string]uint32{"amd64": 0x0300, "arm64": 0x0a00, "ppc64le": 0x0500, "s390x": 0x0400, "riscv64": 0x1000}[goarch]
}

// reader remembers a read past the end, so that it is checked once.
type reader struct {
	data    string
	names   int // bytes handed out: many entries can share one long name
	damaged bool
}

func (r *reader) word(at int) uint32 {
	if at < 0 || at+4 > len(r.data) {
		r.damaged = true
		return 0
	}
	return binary.NativeEndian.Uint32([]byte(r.data[at : at+4]))
}

func (r *reader) number(at int) int { return int(r.word(at)) }

func (r *reader) text(at int) string {
	rest := r.data[min(at, len(r.data)):]
	text, _, ended := strings.Cut(rest[:min(len(rest), maxPath)], "\x00")
	r.names += len(text)
	r.damaged = r.damaged || !ended || r.names > MaxSize
	return text
}

// Parse reads the new format, the old one, or both in one file.
func Parse(data []byte) (Cache, error) {
	r := &reader{data: string(data)}
	var cache Cache
	switch {
	case strings.HasPrefix(r.data, newMagic):
		cache = r.readNew(0)
	case strings.HasPrefix(r.data, oldMagic):
		count := r.number(12)
		end := oldHeader + count*oldEntry
		if start := min((end+7)&^7, len(r.data)); strings.HasPrefix(r.data[start:], newMagic) {
			cache = r.readNew(start)
			break
		}
		for at := oldHeader; at < end && !r.damaged; at += oldEntry {
			cache.Entries = append(cache.Entries,
				Entry{Flags: r.word(at), Name: r.text(end + r.number(at+4)), Path: r.text(end + r.number(at+8))})
		}
	default:
		r.damaged = true
	}
	if r.damaged {
		return Cache{}, ErrDamaged
	}
	return cache, nil
}

func (r *reader) readNew(start int) Cache {
	var cache Cache
	// glibc itself misreads the directories' names in a file of both formats.
	if at := r.number(start + 32); at != 0 && start == 0 {
		cache.hwcaps = readHwcaps(reader{data: r.data}, at)
	}
	end := start + newHeader + r.number(start+20)*newEntry
	if r.damaged = r.damaged || end > len(r.data); r.damaged {
		return cache
	}
	cache.Entries = slices.Grow(cache.Entries, (end-start-newHeader)/newEntry)
	for at := start + newHeader; at < end && !r.damaged; at += newEntry {
		entry := Entry{
			Flags: r.word(at), Name: r.text(start + r.number(at+4)), Path: r.text(start + r.number(at+8)),
			osVersion: r.word(at + 12), hwcap: binary.NativeEndian.Uint64([]byte(r.data[at+16 : at+newEntry])),
		}
		if entry.hwcap&hwcapsBit == 0 || int(uint32(entry.hwcap)) < len(cache.hwcaps) { //nolint:gosec // the low half is the index
			cache.Entries = append(cache.Entries, entry)
		}
	}
	return cache
}

// readHwcaps has a reader of its own: the loader survives a damaged extension.
func readHwcaps(r reader, extension int) (directories []string) {
	if r.word(extension) != extensionMagic {
		return nil
	}
	for i := 0; i < r.number(extension+4) && !r.damaged; i++ {
		section := extension + 8 + 16*i
		if r.word(section) != hwcapsSection {
			continue
		}
		start := r.number(section + 8)
		for at := start; at < start+r.number(section+12) && !r.damaged; at += 4 {
			directories = append(directories, r.text(r.number(at)))
		}
		break
	}
	if r.damaged {
		return nil
	}
	return directories
}

// Set makes each entry the only one for its name and ABI, and reports whether that is a change.
// Of two that are given for one name, the first counts.
func (c *Cache) Set(entries ...Entry) bool {
	type slot struct {
		name  string
		flags uint32
	}
	wanted := make(map[slot]Entry, len(entries))
	for _, entry := range slices.Backward(entries) {
		wanted[slot{entry.Name, entry.Flags}] = entry
	}
	present, changed := map[Entry]bool{}, false
	rest := slices.DeleteFunc(c.Entries, func(old Entry) bool {
		entry, rival := wanted[slot{old.Name, old.Flags}]
		if rival {
			present[old], changed = true, changed || old != entry
		}
		return rival
	})
	c.Entries = make([]Entry, 0, len(rest)+len(wanted))
	for _, entry := range slices.SortedFunc(maps.Values(wanted), loadersOrder) {
		at, _ := slices.BinarySearchFunc(rest, entry, loadersOrder)
		c.Entries, rest = append(append(c.Entries, rest[:at]...), entry), rest[at:]
	}
	c.Entries = append(c.Entries, rest...)
	return changed || len(present) < len(wanted)
}

func loadersOrder(a, b Entry) int {
	return cmp.Or(compareNames(b.Name, a.Name), cmp.Compare(b.Flags, a.Flags))
}

// compareNames is glibc's _dl_cache_libcmp: runs of digits compare as numbers, and come after letters.
func compareNames(a, b string) int {
	for a != "" && b != "" {
		if a[0] == b[0] && (a[0] < '0' || a[0] > '9') {
			a, b = a[1:], b[1:]
			continue
		}
		restA, restB := strings.TrimLeft(a, "0123456789"), strings.TrimLeft(b, "0123456789")
		numberA, numberB := a[:len(a)-len(restA)], b[:len(b)-len(restB)]
		var order int
		switch {
		case numberA == "" && numberB == "":
			order, restA, restB = cmp.Compare(a[0], b[0]), a[1:], b[1:]
		case numberA == "" || numberB == "":
			order = cmp.Compare(len(numberA), len(numberB))
		default:
			numberA, numberB = strings.TrimLeft(numberA, "0"), strings.TrimLeft(numberB, "0")
			order = cmp.Or(cmp.Compare(len(numberA), len(numberB)), cmp.Compare(numberA, numberB))
		}
		if order != 0 {
			return order
		}
		a, b = restA, restB
	}
	return cmp.Compare(len(a), len(b))
}

// Bytes writes the new format alone, which every glibc since 2.2 reads.
//
//nolint:gosec // Parse bounds the sizes by MaxSize, far below 32 bits
func (c *Cache) Bytes() []byte {
	order := binary.NativeEndian
	namesAt := newHeader + len(c.Entries)*newEntry
	size := 0
	for _, entry := range c.Entries {
		size += len(entry.Name) + len(entry.Path) + 2
	}
	names := make([]byte, 0, size)
	appendName := func(to []byte, name string) []byte {
		to = order.AppendUint32(to, uint32(namesAt+len(names)))
		names = append(append(names, name...), 0)
		return to
	}
	file := append(make([]byte, 0, namesAt+size), newMagic...)[:newHeader]
	for _, entry := range c.Entries {
		file = appendName(appendName(order.AppendUint32(file, entry.Flags), entry.Name), entry.Path)
		file = order.AppendUint64(order.AppendUint32(file, entry.osVersion), entry.hwcap)
	}
	var hwcaps []byte
	for _, directory := range c.hwcaps {
		hwcaps = appendName(hwcaps, directory)
	}
	order.PutUint32(file[20:], uint32(len(c.Entries)))
	order.PutUint32(file[24:], uint32(len(names)))
	file = append(file, names...)
	if hwcaps == nil {
		return file
	}
	file = append(file, make([]byte, -len(file)&3)...)
	extension := uint32(len(file))
	order.PutUint32(file[32:], extension)
	for _, word := range []uint32{extensionMagic, 1, hwcapsSection, 0, extension + 24, uint32(len(hwcaps))} {
		file = order.AppendUint32(file, word)
	}
	return append(file, hwcaps...)
}
