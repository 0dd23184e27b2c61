package opencl

import "testing"

func TestLogFollowsLineMarks(t *testing.T) {
	const source = "int a;\n#line 7 \"a/\\\"c.h\"\nint b;\nnonsense c;\n"
	got := followLineMarks("<kernel>:4:1: error: nonsense\n<kernel>:1:5: note: a\n<kernel>:99:1: past", source)
	if want := "a/\"c.h:8:1: error: nonsense\n<kernel>:1:5: note: a\n<kernel>:99:1: past"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
