package codegen

import (
	"math"
	"math/bits"

	"github.com/kernflow/kernflow/internal/op"
)

// mostPartials is the most blocks that a reducing kernel has.
const mostPartials = PartialBytes / 8

const warpThreads = 32

// Geometry says how many threads a kernel takes for a given n.
type Geometry struct {
	// A block takes 1<<shift elements, or 1<<thinShift for as long as that makes
	// no more than spread blocks.
	shift, thinShift uint8
	spread           int64
	// Past most blocks, a kernel that runs in parts makes them longer, and any
	// other loops, with fullThreads in a block.
	most                 int64
	parts                bool
	threads, fullThreads uint32
}

// Geometry returns the geometry of k as Program writes it.
func (t Target) Geometry(k *Kernel) Geometry { return t.mapping(k).Geometry }

// Grid returns the blocks, at least one, and the threads in each.
func (g Geometry) Grid(n int64) (blocks, threads uint32) {
	last := max(n-1, 0)
	count := max(last>>g.shift+1, min(last>>g.thinShift+1, g.spread))
	switch {
	case count <= g.most:
		return uint32(count), g.threads
	case g.parts:
		return uint32(last>>bits.Len64(uint64(last/mostPartials)) + 1), 1
	default:
		return uint32(g.most), g.fullThreads
	}
}

// mapping is how a kernel's indices are shared out.
type mapping struct {
	Geometry
	profile
	// unroll is the number of elements whose loads a thread issues together.
	unroll int
	// vector, unless 0, is the number of those that one access moves.
	vector int
	// head is the number of elements that a thread loads before the cell steps.
	head int
	// once says that the grid has a thread for every index.
	once bool
}

// profile sums up the steps of a kernel.
type profile struct {
	elements, loops, effects, pointers, structs bool
	// cellWork counts FinishSteps and CellSteps.
	cellWork, finishes, reductions int
	// guarded and cost are about the ElementSteps.
	guarded bool
	cost    int
	// loaded is the bytes that one index reads, and widest the size of the
	// largest element in memory.
	loaded, widest int
}

func profileOf(k *Kernel) profile {
	var p profile
	for j := range k.Steps {
		switch s := &k.Steps[j]; s.Kind {
		case ElementStep:
			p.addElementStep(s)
		case CellStep, FinishStep:
			p.cellWork++
			p.finishes += bit(s.Kind == FinishStep)
		}
	}
	for _, a := range k.Arrays {
		p.structs = p.structs || isAggregate(a.Type)
		p.loaded += bit(a.Load) * int(a.Type.Size)
		p.widest = max(p.widest, bit(a.Load || a.Store)*int(a.Type.Size))
	}
	return p
}

func (p *profile) addElementStep(s *Step) {
	p.elements, p.guarded = true, s.Guard != None
	p.cost += s.For.Cost
	if !s.For.Light {
		p.effects = true
		p.loops = p.loops || sourceOf(s.For).traits(s.For.Params).loops
	}
	for j, param := range s.For.Params {
		p.reductions += bit(param.Kind.Reduces())
		if param.Kind == op.PointerParam {
			p.pointers = true
			p.loaded += bit(param.Const) * int(s.Args[j].Type.Size)
		}
	}
}

// inParts says that a block is one thread, which runs a contiguous part.
func (t Target) inParts() bool { return t.Language == op.C || t.Language == op.OpenCL && !t.GPU }

// blockThreads is the usual size of a GPU's block, a power of two.
func (t Target) blockThreads() int {
	if t.Language == op.OpenCL && t.MaxThreads > 0 {
		return 1 << log2(min(t.MaxThreads, 256))
	}
	return 256
}

func log2(x int) uint8 { return uint8(bits.Len(uint(x)) - 1) }

func (t Target) mapping(k *Kernel) mapping {
	m := mapping{profile: profileOf(k), unroll: 1}
	switch {
	case !m.elements:
		threads := uint32(1)
		if t.Language == op.CUDA {
			threads = warpThreads * uint32(min(max(m.finishes, 1), 8))
		} else if !t.inParts() {
			threads = uint32(t.blockThreads())
		}
		m.Geometry = Geometry{most: 1, threads: threads, fullThreads: threads}
	case t.inParts():
		m.Geometry = Geometry{shift: m.partShift(), most: mostPartials, parts: true, threads: 1}
	default:
		threads := uint32(t.blockThreads())
		m.Geometry = Geometry{shift: log2(int(threads)), threads: threads, fullThreads: threads}
		if !m.vectorise(t, k) {
			m.stride(t, k)
		}
	}
	return m
}

// chunkShift gives the length of the runs that a processor reduces at once. It
// shapes the tree, so it is the same for all kernels.
const chunkShift = 8

// partShift makes a part worth handing to another core. A loop may take any time.
func (p profile) partShift() uint8 {
	shift := min(15, max(4, 18-bits.Len(uint(p.cost))))
	if p.loops {
		shift = 4
	}
	if p.reductions > 0 {
		shift = max(shift, chunkShift)
	}
	return uint8(shift)
}

// unrollCost bounds the cost of all copies of the steps in one unrolled round.
const unrollCost = 128

// vectorise gives a cheap pure map 16-byte accesses, two of them if one alone
// would leave too few bytes in flight.
func (m *mapping) vectorise(t Target, k *Kernel) bool {
	pure := !m.effects && !m.pointers && !m.guarded && m.reductions == 0 && m.cellWork == 0
	if !pure || m.structs || m.widest == 0 || k.Wide && t.Language == op.OpenCL {
		return false
	}
	vector := min(8, 16/m.widest)
	if vector*m.cost > unrollCost {
		return false
	}
	m.vector, m.unroll = vector, vector
	if vector*m.loaded <= 16 && 2*vector*m.cost <= unrollCost {
		m.unroll *= 2
	}
	m.shift += log2(m.unroll)
	m.most = math.MaxInt32
	return true
}

// stride gives thread t of T the indices t, t+T and so on. The grid of a
// reducing kernel shapes its tree, so it depends on nothing but n.
func (m *mapping) stride(t Target, k *Kernel) {
	const (
		bytesInFlight = 64
		residentGrid  = 1056
	)
	capped := m.reductions > 0 || m.cellWork > 0
	most := 4
	if capped {
		most = 16
	}
	for !m.loops && k.Report == None && m.unroll < most &&
		m.unroll*max(m.loaded, m.widest, 4) < bytesInFlight && 2*m.unroll*m.cost <= unrollCost/2 {
		m.unroll *= 2
	}
	// Loads through pointers wait for the cells anyway.
	if (m.guarded || m.cellWork > 0) && !m.pointers && m.loaded > 0 && m.cost <= unrollCost/2 {
		m.head = m.unroll
	}
	if capped {
		m.most, m.head = mostPartials, min(m.head, 2)
		if t.Language == op.CUDA {
			m.fullThreads *= 2
		}
		return
	}
	m.thinShift, m.spread = m.shift, residentGrid
	m.shift += log2(m.unroll)
	m.most = math.MaxInt32 / int64(m.threads)
	m.once = m.unroll == 1 && !k.Wide
}
