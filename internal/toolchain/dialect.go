package toolchain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kernflow/kernflow/internal/op"
)

// Dialect renders a define, a flag or Debug as arguments of one compiler. The
// Value of a define is on one line.
type Dialect func(op.Setting) ([]string, error)

// Args renders checked settings. Preludes and NoCache have no arguments.
func Args(settings []op.Setting, d Dialect) ([]string, error) {
	var args []string
	for _, s := range settings {
		if s.Kind == op.PreludeSetting || s.Kind == op.NoCacheSetting {
			continue
		}
		if s.Kind == op.DefineSetting && !s.Bare {
			s.Value = MacroText(s)
		}
		more, err := d(s)
		if err != nil {
			return nil, fmt.Errorf("kernflow: %s: %w", settingName(s), err)
		}
		args = append(args, more...)
	}
	return args, nil
}

// Options renders the settings that the text from Inline does not already hold.
func Options(settings []op.Setting, d Dialect) ([]string, error) {
	return Args(slices.DeleteFunc(slices.Clone(settings), func(s op.Setting) bool {
		_, inlined := includeFolder(s)
		return inlined || s.Kind == op.DefineSetting
	}), d)
}

// DialectNVRTC is the Dialect of NVRTC.
func DialectNVRTC(s op.Setting) ([]string, error) { return render(s, "-D", "-G"), nil }

// DialectOpenCL is the Dialect of clBuildProgram. Not every driver knows -g.
func DialectOpenCL(s op.Setting) ([]string, error) { return render(s, "-D", "-cl-opt-disable"), nil }

// DialectHIP is the Dialect of hiprtc, which is that of C compilers too.
func DialectHIP(s op.Setting) ([]string, error) { return render(s, "-D", "-g"), nil }

// DialectGCNAsm is the Dialect of the assembler for AMD GPUs, whose symbols take
// plain integers.
func DialectGCNAsm(s op.Setting) ([]string, error) {
	if s.Kind == op.DefineSetting {
		if digits, ok := integerValue(s.Value); ok {
			s.Value = digits
		} else if strings.Contains(s.Value, ",") {
			return nil, fmt.Errorf("-Wa would split %s at its comma", s.Value)
		}
	}
	return render(s, "-Wa,-defsym,", "-g"), nil
}

func render(s op.Setting, define, debug string) []string {
	option := s.Name
	if !strings.HasPrefix(option, "-") {
		option = "-" + option
	}
	switch {
	case s.Kind == op.DebugSetting:
		return []string{debug}
	case s.Kind == op.DefineSetting && s.Bare:
		return []string{define + s.Name}
	case s.Kind == op.DefineSetting:
		return []string{define + s.Name + "=" + s.Value}
	case s.Bare:
		return []string{option}
	default:
		return []string{option, s.Value}
	}
}
