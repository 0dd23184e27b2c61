package codegen

import (
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strconv"

	"github.com/kernflow/kernflow/internal/op"
)

// sizeBits is the number of bits of a struct's size that an error can give.
const sizeBits = 16

// sizeCheck says that a struct parameter was given values of some size.
type sizeCheck struct {
	kernel, param, ctype string
	size                 int32
}

// write asserts the size. A compiler does not say what the size is, so one more
// assertion fails for each bit that is set in it.
func (c sizeCheck) write(out *text) {
	tag := fmt.Sprintf("kf_size:%x:%x:%x:%d", c.kernel, c.param, c.ctype, c.size)
	out.line(`KF_ASSERT(sizeof(%s) == %d, "%s:0;");`, c.ctype, c.size, tag)
	for b := range sizeBits {
		out.line(`KF_ASSERT(sizeof(%[1]s) == %[2]d || !(sizeof(%[1]s) & %[4]d), "%[3]s:%[4]d;");`, c.ctype, c.size, tag, 1<<b)
	}
}

var sizeFailure = regexp.MustCompile(`(?i:assert(?:ion)? failed).*(kf_size:([0-9a-f]*):([0-9a-f]+):([0-9a-f]+):(\d+)):(\d+);`)

// ExplainError turns the compiler's complaint about a struct of the wrong size
// into an *op.ArgumentError. It returns any other error as it is.
func ExplainError(err error) error {
	compileError, ok := errors.AsType[*op.CompileError](err)
	if !ok {
		return err
	}
	failures := sizeFailure.FindAllStringSubmatch(compileError.Log, -1)
	if failures == nil {
		return err
	}
	first, size := failures[0], 0
	for _, failure := range failures {
		if b, err := strconv.Atoi(failure[6]); err == nil && failure[1] == first[1] {
			size |= b
		}
	}
	return &op.ArgumentError{
		Kernel: unhex(first[2]), Param: unhex(first[3]),
		Want: fmt.Sprintf("%s, a %d-byte struct", unhex(first[4]), size),
		Got:  fmt.Sprintf("a %s-byte struct", first[5]),
	}
}

func unhex(s string) string {
	b, _ := hex.DecodeString(s) // The pattern admits only what write printed.
	return string(b)
}
