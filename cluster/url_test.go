package cluster

import (
	"strings"
	"testing"
)

func TestSecretIsNeverTakenForTheHost(t *testing.T) {
	for _, secret := range []string{"se/cret", "se#cret", "se?cret", "se,cret", "user:12/cret", "se/"} {
		if got, err := parseURL("nats://" + secret + "@127.0.0.1:4222"); err == nil {
			t.Errorf("with the secret %s, errors would quote %s", secret, got.address)
		} else if strings.Contains(err.Error(), "cret@") {
			t.Errorf("%v has the secret", err)
		}
	}
	if _, err := parseURL("nats://se%2Fcret@127.0.0.1:4222/"); err != nil {
		t.Error(err)
	}
}
