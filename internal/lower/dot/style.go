package dot

import (
	"fmt"
	"regexp"

	"github.com/kernflow/kernflow/internal/op"
)

// Style is the looks of a picture. The root package's DOTOptions explains it.
type Style struct {
	HideData, HideOrder, HideDetails bool
	LeftToRight, Dark                bool
	Font                             string
	FontSize                         int
}

const (
	defaultFont     = "Arial,sans-serif"
	defaultFontSize = 13
	maxFontSize     = 1000
)

// Graphviz copies a font's name into SVG unescaped.
var fontName = regexp.MustCompile(`^[\pL\pN ,._+-]*$`)

func (s Style) check() error {
	switch {
	case !fontName.MatchString(s.Font):
		const want = "letters, digits, spaces and any of ,._+-"
		return &op.ArgumentError{Kernel: "WriteDOT", Param: "Font", Want: want, Got: fmt.Sprintf("%q", s.Font)}
	case s.FontSize < 0 || s.FontSize > maxFontSize:
		want := fmt.Sprint("0 to ", maxFontSize)
		return &op.ArgumentError{Kernel: "WriteDOT", Param: "FontSize", Want: want, Got: fmt.Sprint(s.FontSize)}
	}
	return nil
}

type paint struct{ fill, line string }

type theme struct {
	page, text, faint, order, read, write                     string
	graph, group, loop, blue, green, amber, violet, grey, red paint
}

var (
	light = theme{
		page: "#ffffff", text: "#1f2937", faint: "#596577", order: "#334155", read: "#5fb58a", write: "#e8853d",
		graph: paint{"#f8fafc", "#cbd5e1"}, group: paint{"#ffffff", "#94a3b8"}, loop: paint{"#f5f3ff", "#c4b5fd"},
		blue: paint{"#dbeafe", "#3b82f6"}, green: paint{"#dcfce7", "#22a05a"}, amber: paint{"#fef3c7", "#d99a06"},
		violet: paint{"#ddd6fe", "#7c3aed"}, grey: paint{"#e9eef4", "#7b8aa0"}, red: paint{"#fee2e2", "#dc2626"},
	}
	dark = theme{
		page: "#0d1117", text: "#e6edf3", faint: "#aab6c4", order: "#c9d1d9", read: "#3f9468", write: "#db8544",
		graph: paint{"#151b23", "#3d444d"}, group: paint{"#0d1117", "#656c76"}, loop: paint{"#1e1a33", "#5b4a9e"},
		blue: paint{"#15335c", "#58a6ff"}, green: paint{"#123824", "#3fb950"}, amber: paint{"#42320c", "#d29922"},
		violet: paint{"#382a6b", "#a98bfa"}, grey: paint{"#262e39", "#8b949e"}, red: paint{"#4c1a1c", "#f85149"},
	}
)

// attributes returns the looks of each kind of node.
func (t *theme) attributes() (all [kinds]string) {
	for k, look := range [kinds]struct {
		shape, style string
		paint
	}{
		kernelBox:     {"box", "rounded,filled", t.blue},
		transferBox:   {"box", "rounded,filled", t.grey},
		hostBox:       {"box", "rounded,filled", t.amber},
		loopBox:       {"box", "rounded,filled", t.violet},
		branchBox:     {"box", "rounded,filled", t.violet},
		unknownBox:    {"box", "rounded,filled,dashed", t.grey},
		faultyBox:     {"box", "rounded,filled", t.red},
		bufferDatum:   {"cylinder", "filled", t.green},
		scratchDatum:  {"cylinder", "filled,dashed", t.green},
		variableDatum: {"ellipse", "filled", t.green},
		hostDatum:     {"note", "filled", t.amber},
		eventDatum:    {"cds", "filled", t.amber},
	} {
		all[k] = fmt.Sprintf("shape=%s style=%q fillcolor=%q color=%q", look.shape, look.style, look.fill, look.line)
	}
	return all
}
