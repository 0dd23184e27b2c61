package cluster_test

import (
	"bufio"
	"io"
	"log/slog"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/kernflow/kernflow/cluster"
	"github.com/kernflow/kernflow/cluster/hub"
)

func TestBadURLsQuoteNoSecret(t *testing.T) {
	s := newSite(t).withHub()
	u := must(url.Parse(s.url))
	token, wrongPin := u.User.Username(), "pin="+strings.Repeat("0", 64)
	for text, want := range map[string]string{
		"":                                              "no hub",
		token + "@" + u.Host:                            "has no scheme",
		"kernflow://" + token + "@" + u.Host:            "malformed",
		"tls://" + token + "@[" + u.Host:                "malformed",
		s.url + "&" + token:                             "a setting other than",
		s.url + "&replicas=0":                           "replicas",
		s.url + "&keep=1s":                              "keep",
		s.url + "&ca=ca.pem":                            "has a pin",
		"nats://" + token + "@" + u.Host:                "certificate",
		strings.Replace(s.url, token, token+"x", 1):     "Authorization Violation",
		strings.Replace(s.url, token+"@", "", 1):        "Authorization Violation",
		strings.Replace(s.url, u.RawQuery, wrongPin, 1): "does not match the pin",
	} {
		_, err := cluster.Connect(s.ctx, text, patient)
		if wantError(t, err, want); err != nil && strings.Contains(err.Error(), token) {
			t.Errorf("%v has the secret", err)
		}
	}
	s.write("hub.url", []byte("\ufeff"+s.url+"\r\n"))
	t.Setenv(cluster.HubVariable, s.path("hub.url"))
	check(must(cluster.Connect(s.ctx, "")).Close())
}

func TestConnectOutlastsARestart(t *testing.T) {
	s := newSite(t)
	config := hub.Config{Store: s.path("store"), Listen: freeAddresses(1)[0]}
	h := must(hub.Start(s.ctx, config))
	check(h.Close())
	_, err := cluster.Connect(s.ctx, h.URL(), cluster.WithStartWait(time.Millisecond))
	wantError(t, err, "cannot connect")

	warning, log := io.Pipe()
	connected := make(chan error, 1)
	go func() {
		defer log.Close()
		c, err := cluster.Connect(s.ctx, h.URL(), patient, cluster.WithLogger(slog.New(slog.NewTextHandler(log, nil))))
		if err == nil {
			err = c.Close()
		}
		connected <- err
	}()
	if line, _ := bufio.NewReader(warning).ReadString('\n'); !strings.Contains(line, "waiting for the hub") || strings.Contains(line, "@") {
		t.Errorf("the log has %q", line)
	}
	warning.Close()
	defer must(hub.Start(s.ctx, config)).Close()
	check(<-connected)
}

func TestNewerStreamsAreRefused(t *testing.T) {
	s := newSite(t).withHub()
	config := s.streamInfo(cluster.QueueStream).Config
	config.Metadata["kernflow.format"] = "2"
	must(s.connect().JetStream().UpdateStream(s.ctx, config))
	_, err := cluster.Connect(s.ctx, s.url+"&keep=1h")
	wantError(t, err, "has format 2, and this kernflow reads up to 1")
}

func TestKeepOutlastsARestart(t *testing.T) {
	s := newSite(t)
	for _, c := range []struct{ given, want time.Duration }{{0, cluster.DefaultKeep}, {time.Hour, time.Hour}, {0, time.Hour}} {
		h := must(hub.Start(s.ctx, hub.Config{Store: s.path("store"), Listen: freeAddresses(1)[0], Keep: c.given}))
		s.url = h.URL()
		for stream, want := range map[string]time.Duration{cluster.QueueStream: c.want, cluster.ResultStream: c.want, cluster.FileStream: 2 * c.want} {
			if got := s.streamInfo(stream).Config.MaxAge; got != want {
				t.Errorf("given %v, %s keeps %v", c.given, stream, got)
			}
		}
		check(h.Close())
	}
}

// A run that no worker can read, or that every worker vanishes with, still ends.
func TestDeliveriesAreBounded(t *testing.T) {
	busy(t)
	s := newSite(t).withHub()
	js := s.connect().JetStream()
	ended := make(chan []cluster.Outcome, 1)
	go func() { ended <- must(s.submit(cluster.Options{}, "a=1")) }()
	s.awaitMessages(cluster.QueueStream, 1)
	stream := must(js.Stream(s.ctx, cluster.QueueStream))
	queue := must(stream.Consumer(s.ctx, <-stream.ConsumerNames(s.ctx).Name()))
	var subject string
	for range 10 {
		message := must(queue.Next())
		subject = message.Subject()
		check(message.Nak())
	}
	tokens := strings.Split(subject, ".")
	must(js.Publish(s.ctx, subject+"0", []byte(`{"version":2,"record":"of another shape"}`)))
	s.work(cluster.WorkerConfig{})
	if got := <-ended; !strings.Contains(got[0].Error, "10 workers took this run") {
		t.Errorf("got %+v", got)
	}
	results := must(js.Stream(s.ctx, cluster.ResultStream))
	await(t, "the newer run's result", func() bool {
		message, err := results.GetLastMsgForSubject(s.ctx, "$KV.kernflow-results."+strings.Join(tokens[4:], ".")+"0")
		return err == nil && strings.Contains(string(message.Data), "upgrade it")
	})
	s.wantStarts(0)
}
