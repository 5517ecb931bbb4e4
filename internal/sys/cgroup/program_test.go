package cgroup

import (
	"encoding/binary"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"accelgate/internal/testrig"
)

// A kernel with net.core.bpf_jit_harden=2 shows constants in this form.
func TestBlindedProgramIsTakenAgain(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		const mask = 0x5a5a
		host := testrig.NewHost(t, 2, 0)
		for _, hiddenRegister := range []uint8{11, 12, 13} { // it differs between kernels
			shown := slices.Concat([]instruction{
				{loadWord, context<<4 | number, 8, 0},
				{arithmetic | unix.BPF_MOV, hiddenRegister, 0, int32(host.Devices[1].Minor) ^ mask},
				{arithmetic | unix.BPF_XOR, hiddenRegister, 0, mask},
				{skipUnless | unix.BPF_X, hiddenRegister<<4 | number, 2, 0},
			}, answer(allow), answer(deny))
			code, err := reloadable(shown)
			testrig.Check(t, err)
			fd, err := load(code, "")
			testrig.Check(t, err)
			t.Cleanup(func() { unix.Close(fd) })
			group, dir := newGroup(t)
			testrig.Check(t, attach(dir, fd, unix.BPF_F_ALLOW_MULTI, 0))
			checkOpen(t, group, host, 1)
		}
	})
}

func FuzzReloadable(f *testing.F) {
	f.Add([]byte("\xb7\x0b\x00\x00\x01\x00\x00\x00\xbf\xb0\x00\x00\x00\x00\x00\x00\x95\x00\x00\x00\x00\x00\x00\x00"))
	f.Add([]byte("\x85\x00\x00\x00\x01\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, raw []byte) {
		var shown []instruction
		for ; len(raw) >= int(instructionBytes); raw = raw[instructionBytes:] {
			shown = append(shown, instruction{raw[0], raw[1], int16(binary.LittleEndian.Uint16(raw[2:])), int32(binary.LittleEndian.Uint32(raw[4:]))})
		}
		code, err := reloadable(shown)
		if err != nil {
			return
		}
		// Only registers may change, and two that differed must still differ.
		was := map[uint8]uint8{}
		for at, in := range code {
			old := shown[at]
			if old.op == arithmetic|unix.BPF_XOR|unix.BPF_X && old.registers>>4 == old.registers&0xf {
				if in.op != arithmetic|unix.BPF_MOV || in.constant != 0 {
					t.Fatalf("%v, which clears a register, became %v", old, in)
				}
				continue
			}
			if in.op == unix.BPF_JMP|unix.BPF_CALL || in.op != old.op || in.offset != old.offset || in.constant != old.constant {
				t.Fatalf("%v became %v", old, in)
			}
			for _, shift := range []int{0, 4} {
				register, before := in.registers>>shift&0xf, old.registers>>shift&0xf
				if earlier, seen := was[register]; register > lastRegister || seen && earlier != before {
					t.Fatalf("register %d became %d in %v", before, register, code)
				}
				was[register] = before
			}
		}
	})
}

func TestARegisterClearedByXORLoadsAgain(t *testing.T) {
	code, err := reloadable([]instruction{{op: arithmetic | unix.BPF_XOR | unix.BPF_X}, {op: unix.BPF_JMP | unix.BPF_EXIT}})
	testrig.Check(t, err)
	fd, err := load(code, "")
	testrig.Check(t, err)
	unix.Close(fd)
}
