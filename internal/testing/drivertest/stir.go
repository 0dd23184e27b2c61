package drivertest

import (
	"embed"
	"math/rand/v2"

	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/toolchain"
)

//go:embed kernels
var kernels embed.FS

var word = op.Type{Class: op.Uint, Size: 4}

var stirSignature = op.Signature{
	Name: "stir", Symbol: "stir", Generated: true, ParamBytes: 32,
	Params: []op.Param{
		{Name: "n", Kind: op.ScalarParam, Type: op.Int64},
		{Name: "share", Kind: op.ScalarParam, Type: op.Int32, Offset: 8},
		{Name: "rounds", Kind: op.ScalarParam, Type: op.Int32, Offset: 12},
		{Name: "x", Kind: op.PointerParam, Type: word, Const: true, Offset: 16},
		{Name: "y", Kind: op.PointerParam, Type: word, Offset: 24},
	},
}

// Stir is a kernel in the form of a generated one. It adds a hash of x to y, so a
// block that runs twice or never shows. More rounds of hashing make it slower.
type Stir struct{ kernel Kernel }

// CompileStir compiles Stir in the device's language.
func (r *Rig) CompileStir() *toolchain.Binary {
	language := r.Device.Traits().Language
	name := "kernels/stir." + map[op.Language]string{op.C: "c", op.OpenCL: "cl", op.CUDA: "cu"}[language]
	source, err := kernels.ReadFile(name)
	r.Must(err)
	b, err := r.Compile(&op.Program{Language: language, Name: name, Source: string(source), Generated: true})
	r.Must(err)
	return b
}

// LoadStir loads what CompileStir returned.
func (r *Rig) LoadStir(b *toolchain.Binary) Stir { return Stir{r.Kernel(r.Load(b), stirSignature)} }

// Launch returns a launch over all of y.
func (s Stir) Launch(blocks, rounds int, x, y driver.Memory) *driver.Launch {
	n := y.Len / 4
	share := (n + int64(blocks) - 1) / int64(blocks)
	return s.kernel.Launch(blocks, min(32, s.kernel.Function.MaxThreads()), n, int32(share), int32(rounds), x, y)
}

// StirInGo does what Stir does.
func StirInGo(rounds int, x, y []uint32) {
	for i, v := range x {
		for range rounds {
			v = (v^v>>7)*1664525 + 1013904223
		}
		y[i] += v
	}
}

// Words returns n random words, always the same for one seed.
func Words(seed uint64, n int) []uint32 {
	random, words := rand.New(rand.NewPCG(seed, 0)), make([]uint32, n)
	for i := range words {
		words[i] = random.Uint32()
	}
	return words
}
