package driverfiles

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
)

const (
	noteSection = ".note.cuda.fwd_compatibility"
	// An image chooses this file, so nothing in it makes root read or allocate more than this at once.
	maxNoteBytes = 64 << 10
)

// compatNote is what a forward-compatible libcuda says of the hosts that it works on.
type compatNote struct {
	// Driver lists branches of the kernel module, such as 535.
	Driver []uint64
	// Device lists NVML's numbers for product lines.
	Device []int
}

// readCompatNote finds the note in a 64-bit little-endian ELF file. Package debug/elf is not meant for hostile
// files: it would, for one, inflate a compressed table of section names.
func readCompatNote(file io.ReaderAt) (note compatNote, found bool) {
	order := binary.LittleEndian
	read := func(offset, size uint64) []byte {
		data := make([]byte, min(size, maxNoteBytes))
		n, _ := file.ReadAt(data, int64(offset)) //nolint:gosec // a negative offset reads nothing
		return data[:n]
	}
	const headerBytes, sectionBytes = 64, 64
	header := read(0, headerBytes)
	if len(header) < headerBytes || !bytes.HasPrefix(header, []byte("\x7fELF\x02\x01")) {
		return note, false
	}
	table := read(order.Uint64(header[40:]), uint64(order.Uint16(header[60:]))*sectionBytes)
	content := func(section []byte) []byte { return read(order.Uint64(section[24:]), order.Uint64(section[32:])) }
	namesAt := int(order.Uint16(header[62:])) * sectionBytes
	if namesAt+sectionBytes > len(table) {
		return note, false
	}
	names := content(table[namesAt:])
	for ; len(table) >= sectionBytes; table = table[sectionBytes:] {
		if name := names[min(int(order.Uint32(table)), len(names)):]; !bytes.HasPrefix(name, []byte(noteSection+"\x00")) {
			continue
		}
		// Three sizes, the owner's name and padding come before the JSON text.
		_, text, owned := bytes.Cut(content(table), []byte("NVIDIA Corporation\x00"))
		err := json.NewDecoder(bytes.NewReader(bytes.TrimLeft(text, "\x00"))).Decode(&note)
		return note, owned && err == nil
	}
	return note, false
}
