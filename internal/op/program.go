package op

import (
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"sync"
)

// Language is the language of a Program.
type Language uint8

// The languages. C is what the cpu back end compiles; only generated programs
// are in it.
const (
	CUDA Language = iota + 1
	OpenCL
	HIP
	C
)

// String returns the language's usual name.
func (l Language) String() string {
	if l < CUDA || l > C {
		return "no language"
	}
	return [...]string{CUDA: "CUDA", OpenCL: "OpenCL", HIP: "HIP", C: "C"}[l]
}

// SettingKind says what a Setting does.
type SettingKind uint8

// The kinds of Setting.
const (
	DefineSetting  SettingKind = iota + 1 // the macro Name; Value is its C text
	FlagSetting                           // the compiler option Name, with Value
	PreludeSetting                        // Value is source that precedes the program
	DebugSetting
	NoCacheSetting
)

// Setting is one build setting.
type Setting struct {
	Kind        SettingKind
	Name, Value string
	// Bare marks a define or flag with no value, as opposed to an empty one.
	Bare bool
}

// Key identifies content.
type Key [sha256.Size]byte

// Program is source code with everything of the user's that its compilation
// reads.
type Program struct {
	Language Language
	// Name is the slash-separated path of Source, for diagnostics and for
	// resolving its includes.
	Name   string
	Source string
	// Headers holds the included files by path.
	Headers map[string]string
	// Settings is checked and in canonical order.
	Settings []Setting
	// Generated marks the output of package codegen. Its kernels have C names
	// and known signatures, so compilers need not look for either.
	Generated bool

	once sync.Once
	key  Key
}

// Key is equal for programs with equal content.
func (p *Program) Key() Key {
	p.once.Do(func() {
		b := AppendSettings(appendStrings(nil, p.Language.String(), p.Name, p.Source), p.Settings)
		for _, name := range slices.Sorted(maps.Keys(p.Headers)) {
			b = appendStrings(b, name, p.Headers[name])
		}
		p.key = sha256.Sum256(AppendBool(b, p.Generated))
	})
	return p.key
}

// AppendSettings appends an encoding that differs for any two different lists.
func AppendSettings(b []byte, settings []Setting) []byte {
	b = binary.AppendUvarint(b, uint64(len(settings)))
	for _, s := range settings {
		b = appendStrings(AppendBool(append(b, byte(s.Kind)), s.Bare), s.Name, s.Value)
	}
	return b
}

func appendStrings(b []byte, strings ...string) []byte {
	for _, s := range strings {
		b = append(binary.AppendUvarint(b, uint64(len(s))), s...)
	}
	return b
}

// AppendBool appends a byte that is 1 or 0.
func AppendBool(b []byte, x bool) []byte {
	if x {
		return append(b, 1)
	}
	return append(b, 0)
}
