package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kernflow/kernflow/internal/pinning"
	"github.com/kernflow/kernflow/remote"
)

// A target is a hub, and how to reach it.
type target struct {
	// servers may hold secrets, and address holds none.
	servers, address string
	options          []nats.Option
	storeConfig
}

func errURL(fault string) error {
	return fmt.Errorf(`kernflow: the hub's URL %s: want what "kernflow hub" writes, `+
		`or nats://HOST:PORT,nats://HOST:PORT?replicas=3`, fault)
}

// parseURL drops the errors of packages url and os, which quote their input.
func parseURL(text string) (*target, error) {
	text = strings.TrimSpace(cmp.Or(text, os.Getenv(HubVariable)))
	if text == "" {
		return nil, fmt.Errorf(`kernflow: no hub: set $%s to the URL that "kernflow hub" writes, or to its file`,
			HubVariable)
	}
	if !strings.Contains(text, "://") {
		var err error
		if text, err = remote.ReadSecret(text); err != nil {
			if e, ok := errors.AsType[*fs.PathError](err); ok {
				err = e.Err
			}
			return nil, errURL(fmt.Sprintf("has no scheme, and as a file cannot be read (%v)", err))
		}
	}
	servers, query, _ := strings.Cut(text, "?")
	var hosts []string
	for server := range strings.SplitSeq(servers, ",") {
		u, err := url.Parse(strings.TrimSpace(server))
		if err != nil || u.Hostname() == "" || u.Scheme != "nats" && u.Scheme != "tls" {
			return nil, errURL("is malformed")
		}
		// A secret with a / or a # would be taken for the host, which errors do quote.
		if strings.Trim(u.Path, "/") != "" || strings.Contains(server, "#") {
			return nil, errURL("has a path or a fragment, or a secret that is not percent-encoded")
		}
		hosts = append(hosts, u.Host)
	}
	t := &target{servers: servers, address: strings.Join(hosts, ", ")}
	values, err := url.ParseQuery(query)
	if err != nil {
		return nil, errURL("has a malformed query")
	}
	return t, t.configure(values)
}

func (t *target) configure(query url.Values) (err error) {
	for name := range query {
		value := query.Get(name)
		switch name {
		case "pin":
			t.options = append(t.options, nats.Secure(pinning.Pinned(strings.ToLower(value))))
		case "creds":
			t.options = append(t.options, nats.UserCredentials(value))
		case "nkey":
			option, err := nats.NkeyOptionFromSeed(value)
			if err != nil {
				return errURL("has an nkey that names no file with a seed")
			}
			t.options = append(t.options, option)
		case "ca":
			t.options = append(t.options, nats.RootCAs(value))
		case "cert":
			t.options = append(t.options, nats.ClientCert(value, query.Get("key")))
		case "key":
		case "replicas":
			t.replicas, err = strconv.Atoi(value)
			if err != nil || t.replicas < 1 || t.replicas > 5 {
				return errURL("needs from 1 to 5 replicas")
			}
		case "keep":
			t.keep, err = time.ParseDuration(value)
			if err != nil || t.keep < MinKeep {
				return errURL(fmt.Sprintf("needs a keep such as 72h, of at least %v", MinKeep))
			}
		default:
			return errURL("has a setting other than pin, creds, nkey, ca, cert, key, replicas and keep")
		}
	}
	if query.Has("pin") && (query.Has("ca") || query.Has("cert")) {
		return errURL("has a pin, so it takes no ca or cert")
	}
	return nil
}
