package npy

import (
	"bytes"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// A header that is accepted describes exactly the rest of its file, and can be written
// and read again.
func FuzzReadHeader(f *testing.F) {
	fixtures, _ := filepath.Glob("testdata/*.np?")
	for _, name := range fixtures {
		data, err := os.ReadFile(name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	f.Add(file("{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }", 24))
	f.Add(file("{'descr': '|b1', 'fortran_order': False, 'shape': (), }", 1))
	f.Add(file(`{"shape": (1L, 2L), "fortran_order": True, "descr": ">c8"}`, 16))
	f.Add(file("{'descr': '<i8', 'fortran_order': True, 'shape': (0, 9223372036854775807), }", 0))
	f.Add(file("{'descr': '<u1', 'fortran_order': False, 'shape': (4294967296, 4294967296), }", 0))
	f.Add([]byte(magic + "\x03\x00\x31\x00\x00\x00{'descr':'u2','fortran_order':False,'shape':(1,)}\x01\x02"))
	f.Add([]byte(magic + "\x02\x00\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		r := bytes.NewReader(data)
		h, err := ReadHeader(r, r.Size())
		if err != nil {
			return
		}
		size := big.NewInt(int64(h.ElementSize()))
		for _, axis := range h.Shape {
			size.Mul(size, big.NewInt(int64(axis)))
		}
		if size.Cmp(big.NewInt(int64(r.Len()))) != 0 || len(h.Shape) > MaxAxes || h.ElementSize() < 1 {
			t.Fatalf("%+v was accepted for %d bytes", h, r.Len())
		}
		var b bytes.Buffer
		if err := WriteHeader(&b, h.Code, h.Shape); err != nil {
			t.Fatal(err)
		}
		again, err := ReadHeader(&b, int64(b.Len()+r.Len()))
		if err != nil || again.Code != h.Code || !slices.Equal(again.Shape, h.Shape) {
			t.Fatalf("%+v came back as %+v, %v", h, again, err)
		}
		if err := h.ReadData(r, make([]byte, r.Len())); err != nil {
			t.Fatal(err)
		}
	})
}
