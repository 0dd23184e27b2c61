package dot

import (
	"cmp"
	"fmt"

	"github.com/kernflow/kernflow/internal/hazard"
	"github.com/kernflow/kernflow/internal/lower"
	"github.com/kernflow/kernflow/internal/op"
)

// A datum is a buffer, a temporary, a variable, a Go slice or an event.
type datum struct {
	id         int
	kind       kind
	name, note string
	// params counts the uses under each parameter name, and alias is the commonest.
	params map[string]int
	alias  string
	users  []user
}

type user struct {
	*box
	access op.Access
}

// A use is a box's access to a datum.
type use struct {
	*datum
	hazard.Use[space]
	// part gives the elements of a view.
	part string
}

// A space identifies what the bytes of a use are counted in. It differs from the datum
// where several may overlap: variables that hold buffers, and Go slices. It is nil for a
// scalar variable, which steps can only read.
type space any

// hostSpace is the space of all Go slices.
type hostSpace struct{}

// whole returns a use of all of the datum with this key, which is d if it is new.
func (p *picture) whole(key space, d datum) use {
	known := p.known[key]
	if known == nil {
		known = &datum{id: len(p.data), kind: d.kind, name: d.name, note: d.note, params: map[string]int{}}
		p.known[key] = known
		p.data = append(p.data, known)
	}
	return use{datum: known, Use: hazard.Use[space]{Space: key, Hi: 1}}
}

func (p *picture) usesOf(s *lower.Step, sig *op.Signature) (uses []use) {
	add := func(u use, access op.Access, param string) {
		if u.datum == nil {
			return
		}
		u.Access = access
		if u.Space == nil {
			u.Access = op.Read
		}
		u.countParam(param)
		uses = append(uses, u)
	}
	params := s.Op.Params(sig)
	for i := range s.Operands {
		if s.Kind == lower.DownloadOp {
			i = 1 - i // The device's memory is drawn first, as for an upload.
		}
		var param op.Param
		if i < len(params) {
			param = params[i]
		}
		access := s.Op.ArgAccess(i, sig)
		if param.Overwritten && access == op.ReadWrite {
			access = op.Write
		}
		add(p.operand(s.Operands[i], s.Env), access, param.Name)
	}
	for i := 0; sig != nil && i < len(sig.Globals); i++ {
		g := &sig.Globals[i]
		note := fmt.Sprint(g.Bytes, " bytes")
		u := p.whole(p.dispatcher.Global(g), datum{kind: bufferDatum, name: g.Name, note: note})
		u.Hi = g.Bytes
		add(u, op.Declared(g.Const), "")
	}
	switch s.Kind {
	case lower.RecordOp:
		add(p.whole(s.Event, datum{kind: eventDatum, name: s.Event.Name}), op.Write, "")
	case lower.AwaitOp:
		add(p.whole(s.Event, datum{kind: eventDatum, name: s.Event.Name}), op.Read, "")
	}
	for _, u := range s.Declared() {
		add(p.operand(u.Operand, s.Env), op.Declared(u.ReadOnly), "")
	}
	return uses
}

// operand returns the zero use for what has no node, such as a constant.
func (p *picture) operand(o lower.Operand, env *lower.Env) (u use) {
	switch o := o.(type) {
	case *lower.Buffer:
		return p.buffer(o)
	case *lower.Var:
		return p.variable(o, env)
	case *lower.Temp:
		return p.whole(o, datum{kind: scratchDatum, note: array(o.Type, o.Bytes)})
	case *lower.Slice:
		bytes := hazard.Use[space]{Space: hostSpace{}, Lo: o.Address, Hi: o.Address + int64(len(o.Bytes))}
		u = p.whole(bytes, datum{kind: hostDatum, note: fmt.Sprint(len(o.Bytes), " bytes")})
		u.Use = bytes
	}
	return u
}

func (p *picture) buffer(b *lower.Buffer) use {
	a, v := b.Memory, &b.Value
	name := a.Name()
	// A number would differ from run to run.
	if !a.Named() {
		name = ""
	}
	u := p.whole(a, datum{kind: bufferDatum, name: name, note: array(v.Type, a.Bytes)})
	u.Lo, u.Hi = v.Off, v.End()
	if v.Len < a.Bytes {
		u.part = fmt.Sprintf("[%d:%d]", u.Lo/int64(v.Type.Size), u.Hi/int64(v.Type.Size))
	}
	return u
}

func (p *picture) variable(v *lower.Var, env *lower.Env) use {
	bound := env.Bound(v)
	switch {
	case !v.Memory && bound != nil:
		return use{}
	case !v.Memory:
		u := p.whole(v, datum{kind: variableDatum, name: v.Name, note: fmt.Sprintf("%T", v.Current().Go)})
		return use{datum: u.datum}
	case bound != nil && bound.Buffer != nil:
		return p.buffer(bound.Buffer)
	}
	b := v.Current().Buffer
	if b == nil {
		return p.whole(v, datum{kind: variableDatum, name: v.Name, note: "unbound"})
	}
	u := p.whole(v, datum{kind: variableDatum, name: v.Name, note: array(b.Value.Type, b.Value.Len)})
	u.Space, u.Lo, u.Hi = b.Memory, b.Value.Off, b.Value.End()
	return u
}

func array(t op.Type, bytes int64) string {
	if n := bytes / int64(max(t.Size, 1)); n != 1 {
		return fmt.Sprintf("%d × %v", n, t)
	}
	return t.String()
}

func (d *datum) countParam(name string) {
	if name == "" {
		return
	}
	d.params[name]++
	if d.params[name] > d.params[d.alias] {
		d.alias = name
	}
}

var defaultNames = [kinds]string{
	bufferDatum: "buffer", scratchDatum: "temp", variableDatum: "variable", hostDatum: "Go memory", eventDatum: "event",
}

// nameData calls what has no name after the parameter that most often takes it, and
// numbers such names where they would repeat.
func nameData(data []*datum) {
	taken := map[string]int{}
	for _, d := range data {
		taken[d.name] = 1
	}
	for _, d := range data {
		if d.name != "" {
			continue
		}
		name := cmp.Or(d.alias, defaultNames[d.kind])
		taken[name]++
		if taken[name] > 1 {
			name = fmt.Sprintf("%s #%d", name, taken[name])
		}
		d.name = name
	}
}

// placeData lists the users of each datum, and puts it in the innermost block that
// has them all.
func (p *picture) placeData() {
	for _, b := range p.boxes {
		for _, u := range merged(b.uses, false) {
			u.users = append(u.users, user{b, u.Access})
		}
	}
	for _, d := range p.data {
		b, final := d.users[0].block, d.users[len(d.users)-1].id
		holds := func() bool { return b.boxes[len(b.boxes)-1].last.id >= final }
		for !holds() && b.head != nil {
			b = b.head.block
		}
		if holds() {
			b.data = append(b.data, d)
		} else {
			p.shared = append(p.shared, d)
		}
	}
}

// merged joins the uses of one datum or, byPart, of one view of it.
func merged(uses []use, byPart bool) (joined []use) {
	index := map[use]int{}
	for _, u := range uses {
		key := use{datum: u.datum}
		if byPart {
			key.part = u.part
		}
		if i, ok := index[key]; ok {
			joined[i].Access |= u.Access
		} else {
			index[key] = len(joined)
			joined = append(joined, u)
		}
	}
	return joined
}
