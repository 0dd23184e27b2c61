package wire

import (
	"errors"
	"slices"

	"github.com/kernflow/kernflow/internal/op"
)

// This file converts what a server tells its client, in both directions.

// NewDeviceInfo encodes d.
func NewDeviceInfo(d op.DeviceInfo) *DeviceInfo {
	return &DeviceInfo{
		Spec: []byte(d.Spec), Name: []byte(d.Name), Uuid: []byte(d.UUID), Backend: []byte(d.Backend), Gpu: d.GPU,
		Memory: d.Memory, Major: int64(d.Capability.Major), Minor: int64(d.Capability.Minor),
		Units: int64(d.Units), MaxThreads: int64(d.MaxThreads),
		MaxSharedBytes: int64(d.MaxSharedBytes), MaxParamBytes: int64(d.MaxParamBytes),
		Driver: []byte(d.Driver), Compiler: []byte(d.Compiler), Host: []byte(d.Host),
	}
}

// Decode decodes m.
func (m *DeviceInfo) Decode() op.DeviceInfo {
	if m == nil {
		return op.DeviceInfo{}
	}
	return op.DeviceInfo{
		Spec: string(m.Spec), Name: string(m.Name), UUID: string(m.Uuid), Backend: string(m.Backend), GPU: m.Gpu,
		Memory: m.Memory, Capability: op.Capability{Major: int(m.Major), Minor: int(m.Minor)}, Units: int(m.Units),
		MaxThreads: int(m.MaxThreads), MaxSharedBytes: int(m.MaxSharedBytes), MaxParamBytes: int(m.MaxParamBytes),
		Driver: string(m.Driver), Compiler: string(m.Compiler), Host: string(m.Host),
	}
}

// Decode decodes m.
func (m *DeviceList) Decode() []op.DeviceInfo { return each(m.GetDevices(), (*DeviceInfo).Decode) }

// NewStats encodes an executor's share of s.
func NewStats(s op.Stats) *Stats {
	return &Stats{
		Compiles: s.Compiles, DiskHits: s.DiskHits, GraphBuilds: s.GraphBuilds,
		NodePatches: s.NodePatches, BytesInUse: s.BytesInUse,
	}
}

// Decode decodes m.
func (m *Stats) Decode() op.Stats {
	return op.Stats{
		Compiles: m.GetCompiles(), DiskHits: m.GetDiskHits(), GraphBuilds: m.GetGraphBuilds(),
		NodePatches: m.GetNodePatches(), BytesInUse: m.GetBytesInUse(),
	}
}

// NewRange encodes r.
func NewRange(r op.Range) *Range {
	return &Range{Buffer: uint64(r.Buffer), Offset: r.Off, Length: r.Len}
}

// Decode decodes m, and checks nothing.
func (m *Range) Decode() op.Range {
	return op.Range{Buffer: op.BufferID(m.GetBuffer()), Off: m.GetOffset(), Len: m.GetLength()}
}

// NewUpload encodes the bytes for r, without copying them.
func NewUpload(r op.Range, data []byte) *Upload {
	return &Upload{Buffer: uint64(r.Buffer), Offset: r.Off, Data: data[:r.Len]}
}

// Range is where the bytes go.
func (m *Upload) Range() op.Range {
	return op.Range{Buffer: op.BufferID(m.GetBuffer()), Off: m.GetOffset(), Len: int64(len(m.GetData()))}
}

func newType(t op.Type) *Type { return &Type{Class: uint32(t.Class), Size: t.Size} }

func (m *Type) decode() op.Type { return op.Type{Class: op.Class(m.GetClass()), Size: m.GetSize()} }

// NewSignature encodes what a client needs of s.
func NewSignature(s *op.Signature) *Signature {
	params := each(s.Params, func(p op.Param) *Param {
		return &Param{
			Name: []byte(p.Name), Kind: uint32(p.Kind), Const: p.Const,
			Type: newType(p.Type), Component: newType(p.Component), CType: []byte(p.CType),
		}
	})
	return &Signature{Name: []byte(s.Name), Params: params, Globals: NewGlobals(s.Globals)}
}

// Decode decodes m.
func (m *Signature) Decode() (*op.Signature, error) {
	params := each(m.GetParams(), func(p *Param) op.Param {
		return op.Param{
			Name: string(p.Name), Kind: op.ParamKind(p.Kind), Const: p.Const,
			Type: p.Type.decode(), Component: p.Component.decode(), CType: string(p.CType),
		}
	})
	if slices.ContainsFunc(params, func(p op.Param) bool { return p.Type.Class == op.Int && !isNumber(p.Type) }) {
		return nil, errors.New("kernflow: the server sent a malformed signature")
	}
	return &op.Signature{Name: string(m.GetName()), Params: params, Globals: Globals(m.GetGlobals())}, nil
}

// NewGlobals encodes what a client needs of a program's variables.
func NewGlobals(globals []op.Global) []*Global {
	return each(globals, func(g op.Global) *Global {
		return &Global{Name: []byte(g.Name), Bytes: g.Bytes, Const: g.Const, Buffer: uint64(g.Buffer)}
	})
}

// Globals decodes a program's variables.
func Globals(globals []*Global) []op.Global {
	return each(globals, func(g *Global) op.Global {
		return op.Global{Name: string(g.Name), Bytes: g.Bytes, Const: g.Const, Buffer: op.BufferID(g.Buffer)}
	})
}

// NewExplanation encodes e.
func NewExplanation(e *op.Explanation) *Explanation {
	return &Explanation{
		Notes: each(e.Notes, bytesOf), ScratchBytes: e.ScratchBytes,
		Launches: each(e.Launches, func(l op.Launch) *Explanation_Node {
			return &Explanation_Node{
				Kind: l.Kind, Steps: each(l.Steps, bytesOf), Note: []byte(l.Note),
				Parent: int64(l.Parent), Lane: int64(l.Lane),
			}
		}),
		Edges: each(e.Edges, func(e op.Edge) *Explanation_Edge {
			return &Explanation_Edge{
				From: int64(e.From), To: int64(e.To), Reason: e.Reason, Range: NewRange(e.Range), Early: e.Early,
			}
		}),
	}
}

// Decode decodes m.
func (m *Explanation) Decode() (*op.Explanation, error) {
	e := &op.Explanation{
		Notes: each(m.GetNotes(), textOf), ScratchBytes: m.GetScratchBytes(),
		Launches: each(m.GetLaunches(), func(l *Explanation_Node) op.Launch {
			return op.Launch{
				Kind: l.Kind, Steps: each(l.Steps, textOf), Note: string(l.Note),
				Parent: int(l.Parent), Lane: int(l.Lane),
			}
		}),
		Edges: each(m.GetEdges(), func(e *Explanation_Edge) op.Edge {
			return op.Edge{From: int(e.From), To: int(e.To), Reason: e.Reason, Range: e.Range.Decode(), Early: e.Early}
		}),
	}
	n := len(e.Launches)
	badParent := func(l op.Launch) bool { return l.Parent < -1 || l.Parent >= n }
	badEdge := func(e op.Edge) bool { return min(e.From, e.To) < 0 || max(e.From, e.To) >= n }
	if slices.ContainsFunc(e.Launches, badParent) || slices.ContainsFunc(e.Edges, badEdge) {
		return nil, errors.New("kernflow: the server sent a malformed plan")
	}
	return e, nil
}
