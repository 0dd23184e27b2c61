package toolchain

import (
	"encoding/binary"
	"slices"
	"strings"
)

// A CUDA graph may start a kernel while the one before it ends, if the kernel
// waits before it touches memory. The wait is put into the source on a guess at
// where kernels begin. Only the machine code shows that it comes first, because
// ptxas may move loads of read-only memory across it.

// earlyArchs lists the GPUs whose instructions waitsFirst can read.
var earlyArchs = []int32{90, 100, 103, 120, 121}

// withWaits returns source with a wait at the start of each kernel, on the line
// of its brace. It reports false if it found no kernel.
func withWaits(source string) (string, bool) {
	var b strings.Builder
	b.WriteString(embedded("follow.h"))
	at := 0
	for _, d := range declarationsOf(source).functions {
		if d.kernel {
			b.WriteString(source[at:d.body] + "__KF_FOLLOW ")
			at = d.body
		}
	}
	return b.String() + source[at:], at > 0
}

const (
	instructionBytes = 16
	// An instruction's low 12 bits are its opcode, and the next 4 its predicate.
	opcodeBits = 0xfff
	alwaysWait = 0x782e // ACQBULK, with no predicate
)

// harmless lists opcodes that neither jump nor touch memory other than the
// constant banks, as nvdisasm names them. Any other costs a kernel only its early
// start.
var harmless = []uint16{
	0x82d,               // PREEXIT
	0x918,               // NOP
	0xb82, 0xab9, 0x7ac, // LDC, ULDC, LDCU
	0x919, 0x9c3, 0x805, // S2R, S2UR, CS2R
	0x202, 0x802, 0xc02, 0x482, 0x882, 0xc82, // MOV, UMOV
	0x224, 0x424, 0x824, 0xc24, 0xe24, 0x225, 0x825, 0xc25, 0x2a4, // IMAD, UIMAD
	0x210, 0x810, 0xc10, 0x235, 0x835, 0xc35, 0x836, 0xc36, // IADD3, IADD, VIADD
	0x20c, 0x80c, 0xc0c, // ISETP
	0x211, 0xc11, 0x291, 0x212, 0x812, 0x219, 0x819, // LEA, ULEA, LOP3, SHF
	0x213, 0x290, 0x899, 0x2a5, // IABS, UIADD3, USHF, UIMAD
	0x221, 0x421, 0xe21, 0x820, 0xc23, 0x20b, 0x80b, 0x431, 0x435, // FADD, FMUL, FFMA, FSETP, HFMA2
	0x229, 0x228, 0xc28, 0x22b, 0x42b, 0x82b, 0xc2b, // DADD, DMUL, DFMA
	0x305, 0x311, 0xd05, 0xd11, 0xd10, 0x306, 0x312, 0xd12, 0xc45, 0x308, // F2I, F2F, I2F, I2FP, MUFU
	0x207, 0x807, 0xc07, 0x208, 0x808, // SEL, FSEL
}

// waitsFirst reports whether a kernel's machine code surely waits for its
// predecessor before it has any effect or reads global memory.
func waitsFirst(code []byte) bool {
	for instruction := range slices.Chunk(code[:len(code)&^(instructionBytes-1)], instructionBytes) {
		low := binary.LittleEndian.Uint16(instruction)
		if low == alwaysWait {
			return true
		}
		if !slices.Contains(harmless, low&opcodeBits) {
			return false
		}
	}
	return false
}
