package stress

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"testing"

	"accelgate/internal/testrig"
	"accelgate/internal/testrig/machine"
)

const hugeLibrary = 8 << 30

// endlessNote is the start of a library that has as many sections as ELF allows, and a note of gigabytes of nested JSON.
func endlessNote(t *testing.T) []byte {
	const names, namesAt, noteAt = "\x00.note.cuda.fwd_compatibility\x00", 192, 256
	var start bytes.Buffer
	header := elf.Header64{Shoff: 64, Shentsize: 64, Shnum: 0xffff}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01")
	testrig.Check(t, binary.Write(&start, binary.LittleEndian, header))
	testrig.Check(t, binary.Write(&start, binary.LittleEndian, []elf.Section64{
		{Off: namesAt, Size: hugeLibrary - namesAt}, {Name: 1, Off: noteAt, Size: hugeLibrary - noteAt},
	}))
	start.WriteString(names + strings.Repeat("\x00", noteAt-namesAt-len(names)))
	start.WriteString("NVIDIA Corporation\x00" + strings.Repeat("[", 100_000))
	return start.Bytes()
}

func TestAnImageOfHugeNotesStartsWithinACapOnMemory(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		const version = "550.54.15"
		host, m := testrig.NewHost(t, 0, 0), machine.At(t, testrig.Dir(t))
		m.InstallNVIDIA(version, "12.4")
		m.AddGPUs(1)
		host.Discovery = fmt.Sprintf("root = %q", m.Root)
		host.Save(t)

		// Each is newer than the host's driver and of the same branch, so only its note could say that it works here.
		rootfs, start := testrig.GlibcImage(t), string(endlessNote(t))
		library := rootfs + "/usr/local/cuda/compat/libcuda.so."
		for i := range 250 {
			testrig.WriteFile(t, fmt.Sprint(library, "550.999.", i), start, 0o755)
			testrig.Check(t, os.Truncate(fmt.Sprint(library, "550.999.", i), hugeLibrary))
		}
		testrig.Check(t, os.Symlink("libcuda.so.550.999.0", library+"1"))

		for _, way := range []testrig.Integration{host.ByWrapper(t), host.ByHook(t, "runc")} {
			bundle := way.Bundle(t, rootfs, "gpu=0", "/bin/load", "libcuda.so.1")
			bundle.Save(t)
			command := way.Command("run", "--bundle", bundle.Dir, bundle.ID)
			output := testrig.Run(t, "bash", append([]string{"-c", capMemory + `exec "$@"`, "bash"}, command.Args...)...).Must(t)
			testrig.CheckVerdicts(t, output, map[string]string{"libcuda.so.1": version})
		}
	})
}
