package cluster

import (
	"fmt"
	"strings"
	"testing"

	kf "github.com/kernflow/kernflow"
)

func TestGroups(t *testing.T) {
	gpus := []kf.DeviceInfo{
		{Spec: "cuda:0", Backend: "cuda", GPU: true, UUID: "a"}, {Spec: "cuda:1", Backend: "cuda", GPU: true, UUID: "b"},
		{Spec: "opencl:0", Backend: "opencl", GPU: true, UUID: "b"}, {Spec: "opencl:1", Backend: "opencl", GPU: true},
		{Spec: "opencl:2", Backend: "opencl"}, {Spec: "cpu", Backend: "cpu"},
	}
	for _, c := range []struct {
		devices    []kf.DeviceInfo
		work, want string
	}{
		{gpus, "", "[[cuda:0] [cuda:1 opencl:0] [opencl:1]]"},
		{gpus[4:], "", "[[cpu opencl:2]]"},
		{gpus, "cuda cpu", "[[cuda:0] [cuda:1] [cpu]]"},
		{gpus, "cuda:1", "[[cuda:1]]"},
		{gpus, "none", "[]"},
		{gpus, "cuda:2", `cannot take runs on "cuda:2"`},
	} {
		groups, err := (&WorkerConfig{Devices: c.devices, Work: strings.Fields(c.work)}).groups()
		specs := make([][]string, len(groups))
		for i, group := range groups {
			for _, d := range group {
				specs[i] = append(specs[i], d.Spec)
			}
		}
		if got := fmt.Sprint(specs); err == nil && got != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %s, %v; want %s", c.work, got, err, c.want)
		}
	}
}
