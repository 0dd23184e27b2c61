package main

import "testing"

func TestVersionOfRelease(t *testing.T) {
	release = "v1.2.3"
	defer func() { release = "" }()
	if got := version(); got != "v1.2.3" {
		t.Errorf("the version is %s", got)
	}
}
