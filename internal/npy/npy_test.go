package npy

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"
)

func file(dictionary string, data int) []byte {
	return append(append([]byte(magic+"\x01\x00"), byte(len(dictionary)), 0), dictionary+strings.Repeat("\x00", data)...)
}

func TestHeaderRoundTrip(t *testing.T) {
	for _, shape := range [][]int{nil, {0}, {3}, {2, 1, 5}} {
		var b bytes.Buffer
		if err := WriteHeader(&b, "c16", shape); err != nil || b.Len()%64 != 0 {
			t.Fatalf("a header of %d bytes, %v", b.Len(), err)
		}
		n, _ := Count(shape)
		h, err := ReadHeader(&b, int64(b.Len()+16*n))
		if err != nil || h.Code != "c16" || h.BigEndian || h.Fortran || !slices.Equal(h.Shape, shape) {
			t.Errorf("%v came back as %+v, %v", shape, h, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	fixture := func(name string) []byte {
		data, err := os.ReadFile("testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	shaped := func(shape string, data int) []byte {
		return file("{'descr': '<f4', 'fortran_order': False, 'shape': ("+shape+"), }", data)
	}
	for want, data := range map[string][]byte{
		"pickled":               fixture("pickled.npy"),
		"records":               fixture("records.npy"),
		`type "U1"`:             fixture("text.npy"),
		".npz":                  fixture("archive.npz"),
		"not an .npy":           []byte("1,2,3\n4,5,6\n"),
		"cut off in its header": shaped("2,", 0)[:20],
		"needs 8 bytes":         shaped("2,", 7),
		"1 bytes after":         shaped("2L,", 9),
		"needs 4000000000000":   shaped("1000000, 1000000", 8),
		"too large":             shaped("4294967296, 4294967296", 0),
		"length -1":             shaped("-1,", 0),
		"damaged":               file("{}", 0),
		"version 4":             []byte(magic + "\x04\x00"),
		"claims 4294967295":     []byte(magic + "\x02\x00\xff\xff\xff\xff"),
	} {
		if _, err := ReadHeader(bytes.NewReader(data), int64(len(data))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}

func TestFromFortran(t *testing.T) {
	for _, s := range [][3]int{{1, 1, 1}, {3, 0, 2}, {19, 23, 29}, {3, 301, 307}, {1<<20 + 5, 1, 2}} {
		dst, next := make([]int32, s[0]*s[1]*s[2]), int32(0)
		err := FromFortran(dst, s[:], func(part []int32) error {
			for i := range part {
				part[i], next = next, next+1
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		for at, got := range dst {
			i, j, k := at/s[2]/s[1], at/s[2]%s[1], at%s[2]
			if want := int32(i + s[0]*(j+s[1]*k)); got != want {
				t.Fatalf("shape %v: [%d %d %d] is %d, want %d", s, i, j, k, got, want)
			}
		}
	}
}

func TestSwap(t *testing.T) {
	for size, want := range map[int]string{1: "abcdefghi", 2: "badcfehgji", 4: "dcbahgfelkji", 8: "hgfedcbaponmlkji"} {
		data := []byte("abcdefghijklmnop")[:len(want)]
		if swap(data, size); string(data) != want {
			t.Errorf("size %d gives %s", size, data)
		}
	}
}
