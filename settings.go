package kernflow

import (
	"fmt"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/toolchain"
)

// SettingKind says which function made a [Setting].
type SettingKind uint8

// The kinds of Setting.
const (
	DefineSetting  = SettingKind(op.DefineSetting)
	FlagSetting    = SettingKind(op.FlagSetting)
	PreludeSetting = SettingKind(op.PreludeSetting)
	DebugSetting   = SettingKind(op.DebugSetting)
	NoCacheSetting = SettingKind(op.NoCacheSetting)
)

// Setting is one build setting of a [Program] or a For kernel. A bad one is
// reported when it is first used.
type Setting struct {
	Kind SettingKind
	// Name is that of a define or a flag. Value is a define's C text, a flag's
	// value or a prelude's source.
	Name, Value string
	// Bare marks a define or flag with no value, as opposed to an empty one.
	Bare bool

	err error
}

// Define defines a macro. value is nil for none, as with -DNAME; a bool, which
// becomes 1 or 0; a number, which keeps its exact value and its type, so that
// float32(0.5) is 0.5f and uint64(1) is 1UL; or a string of source text, which
// may have several lines, comments and #pragma lines.
func Define(name string, value any) Setting {
	s := Setting{Kind: DefineSetting, Name: name, Bare: value == nil}
	if value != nil {
		var err error
		if s.Value, err = toolchain.Literal(value); err != nil {
			s.err = fmt.Errorf("kernflow: define %q: %w", name, err)
		}
	}
	return s
}

// Flag passes an option to the compiler, with at most one value:
// Flag("use_fast_math"), Flag("maxrregcount", "32"). A name gets a leading "-"
// unless it has one.
func Flag(name string, value ...string) Setting {
	s := Setting{Kind: FlagSetting, Name: name, Bare: len(value) == 0}
	if len(value) > 1 {
		s.err = fmt.Errorf("kernflow: flag %q: want at most one value, got %d; give a Flag for each", name, len(value))
	} else if len(value) == 1 {
		s.Value = value[0]
	}
	return s
}

// Prelude puts source, such as helper functions and structs, after the defines
// and before the program. Preludes keep their order.
func Prelude(source string) Setting { return Setting{Kind: PreludeSetting, Value: source} }

// Debug compiles for a debugger, which makes kernels much slower.
func Debug() Setting { return Setting{Kind: DebugSetting} }

// NoCache keeps the disk cache from being read or written.
func NoCache() Setting { return Setting{Kind: NoCacheSetting} }

// Settings is a list of settings. It may repeat one, but not give one name two
// values.
type Settings []Setting

// Dialect renders one define, flag or [Debug] as arguments of a compiler. The
// Value of a define is on one line. Write one for a compiler of your own.
type Dialect func(Setting) ([]string, error)

// DialectNVRTC renders -DN=V, -DN and -name value, and [Debug] as -G.
func DialectNVRTC(s Setting) ([]string, error) { return toolchain.DialectNVRTC(s.lower()) }

// DialectOpenCL renders -DN=V, -DN and -name value, and [Debug] as -cl-opt-disable.
func DialectOpenCL(s Setting) ([]string, error) { return toolchain.DialectOpenCL(s.lower()) }

// DialectHIP renders -DN=V, -DN and -name value, and [Debug] as -g.
func DialectHIP(s Setting) ([]string, error) { return toolchain.DialectHIP(s.lower()) }

// DialectGCNAsm renders -Wa,-defsym,N=V and -Wa,-defsym,N for the assembler of
// AMD GPUs, with integers in plain digits.
func DialectGCNAsm(s Setting) ([]string, error) { return toolchain.DialectGCNAsm(s.lower()) }

// Args checks the settings and returns them as a compiler's arguments: defines
// by name, then flags in their order. [Prelude] and [NoCache] have none.
func (s Settings) Args(d Dialect) ([]string, error) {
	checked, err := checkSettings(s)
	if err != nil {
		return nil, err
	}
	return toolchain.Args(checked, func(s op.Setting) ([]string, error) { return d(settingOf(s)) })
}

// checkSettings returns the settings without repeats and in canonical order.
func checkSettings(settings []Setting) ([]op.Setting, error) {
	lowered := make([]op.Setting, len(settings))
	for i, s := range settings {
		if s.err != nil {
			return nil, s.err
		}
		lowered[i] = s.lower()
	}
	return toolchain.CheckSettings(lowered)
}

func (s Setting) lower() op.Setting {
	return op.Setting{Kind: op.SettingKind(s.Kind), Name: s.Name, Value: s.Value, Bare: s.Bare}
}

func settingOf(s op.Setting) Setting {
	return Setting{Kind: SettingKind(s.Kind), Name: s.Name, Value: s.Value, Bare: s.Bare}
}
