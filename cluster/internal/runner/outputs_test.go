package runner

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"
)

func TestOutputs(t *testing.T) {
	o := &outputs{dir: t.TempDir(), room: 6, limit: 8}
	write := func(text string) error {
		w, err := o.create(text)
		for piece := range strings.FieldsSeq(text) {
			if err == nil {
				_, err = io.WriteString(w, piece)
			}
		}
		return err
	}
	texts, inMemory := []string{"ab cd", "e fg hij", "kl", "m"}, []bool{true, false, true, false}
	for _, text := range texts {
		if err := write(text); err != nil {
			t.Fatal(err)
		}
	}
	files, err := o.close(write("123456 789"))
	if !errors.Is(err, errTooLarge) {
		t.Errorf("past the limit: %v", err)
	}
	for i, text := range texts {
		got := files[i].Data
		if !inMemory[i] {
			got, _ = os.ReadFile(files[i].Path)
		}
		if string(got) != strings.ReplaceAll(text, " ", "") {
			t.Errorf("%q became %q in %+v", text, got, files[i])
		}
	}
}
