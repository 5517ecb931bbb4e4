package cgroup

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"accelgate/devices"
)

// instruction is struct bpf_insn on a little-endian machine.
type instruction struct {
	op        uint8
	registers uint8 // the source in the high half, the destination in the low
	offset    int16
	constant  int32
}

type verdict int32

const (
	deny  verdict = 0
	allow verdict = 1
)

const (
	loadWord   = unix.BPF_LDX | unix.BPF_MEM | unix.BPF_W
	loadWide   = unix.BPF_LD | unix.BPF_IMM | unix.BPF_DW
	arithmetic = unix.BPF_ALU64
	skipUnless = unix.BPF_JMP | unix.BPF_JNE

	result, context, kind, number, scratch = 0, 1, 2, 3, 4
	// A hardened kernel computes constants in a register above this one, which no program may name.
	// Its number was 11, and is higher in Linux 7.
	lastRegister = 10
	minorBits    = 20
)

// verdictFor is the start of a program. It returns the verdict for the nodes. For any other
// device it falls through to the code that follows, with the context's register unchanged.
func verdictFor(nodes []devices.Node, v verdict) []instruction {
	// The context's first word is access<<16 | kind. Keeping the mknod bit makes
	// it match no kind, so an allowance is for reading and writing only.
	mask := int32(0xffff)
	if v == allow {
		mask |= unix.BPF_DEVCG_ACC_MKNOD << 16
	}
	code := []instruction{
		{loadWord, context<<4 | kind, 0, 0},
		{arithmetic | unix.BPF_AND, kind, 0, mask},
		// Join major and minor into one signed word, as a constant is: one comparison a node.
		{loadWord, context<<4 | number, 4, 0},
		{loadWord, context<<4 | scratch, 8, 0},
		{arithmetic | unix.BPF_LSH, number, 0, minorBits},
		{arithmetic | unix.BPF_OR | unix.BPF_X, scratch<<4 | number, 0, 0},
		{arithmetic | unix.BPF_LSH, number, 0, 32},
		{arithmetic | unix.BPF_ARSH, number, 0, 32},
	}
	for _, deviceKind := range []int32{unix.BPF_DEVCG_DEV_BLOCK, unix.BPF_DEVCG_DEV_CHAR} {
		var cases []instruction
		for _, node := range nodes {
			if node.Block == (deviceKind == unix.BPF_DEVCG_DEV_BLOCK) {
				joined := int32(node.Major<<minorBits | node.Minor) //nolint:gosec // wraps as the program's sign extension does
				cases = append(cases, instruction{skipUnless, number, 2, joined})
				cases = append(cases, answer(v)...)
			}
		}
		if len(cases) > 0 {
			skip := int16(len(cases)) //nolint:gosec // three instructions for each of at most MaxNodes
			code = append(append(code, instruction{skipUnless, kind, skip, deviceKind}), cases...)
		}
	}
	return code
}

func answer(v verdict) []instruction {
	return []instruction{{arithmetic | unix.BPF_MOV, result, 0, int32(v)}, {op: unix.BPF_JMP | unix.BPF_EXIT}}
}

// reloadable turns a program as the kernel shows it into one that the kernel
// takes again. Calls and maps do not survive that trip, and no runtime uses them.
func reloadable(shown []instruction) ([]instruction, error) {
	var used [16]bool
	for at, in := range shown {
		if in.op == unix.BPF_JMP|unix.BPF_CALL || in.op == loadWide && in.registers>>4 != 0 {
			return nil, fmt.Errorf("instruction %d of the runtime's program uses a call or a map, so it cannot be extended; "+
				"use accelgate-runtime", at)
		}
		used[in.registers>>4], used[in.registers&0xf] = true, true
	}
	code := slices.Clone(shown)
	for at, in := range code {
		// A hardened kernel also clears a register by XOR, which the verifier refuses for one that was never set.
		if in.op == arithmetic|unix.BPF_XOR|unix.BPF_X && in.registers>>4 == in.registers&0xf {
			code[at] = instruction{op: arithmetic | unix.BPF_MOV, registers: in.registers & 0xf}
		}
	}
	const firstSaved, lastSaved = 6, 9
	var renamed [len(used)]uint8
	for register := range uint8(len(used)) {
		if renamed[register] = register; register <= lastRegister || !used[register] {
			continue
		}
		free := slices.Index(used[firstSaved:lastSaved+1], false)
		if free < 0 {
			return nil, errors.New("the runtime's program leaves no register free, so it cannot be extended; use accelgate-runtime")
		}
		renamed[register], used[firstSaved+free] = uint8(firstSaved+free), true //nolint:gosec // at most lastSaved
	}
	for at, in := range code {
		code[at].registers = renamed[in.registers>>4]<<4 | renamed[in.registers&0xf]
	}
	return code, nil
}
