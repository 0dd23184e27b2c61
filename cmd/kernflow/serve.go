package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"time"

	"github.com/kernflow/kernflow/remote"
)

func init() {
	register("serve", "Lend this machine's devices to other machines.", &serveCmd{})
	register("worker", "Run one client's work for a server.", &workerCmd{}, `hidden:""`)
}

type serveCmd struct {
	workFlags
	Listen    string `default:"127.0.0.1:7447" placeholder:"ADDR" help:"The address to listen on. Port 0 picks a free one. By default ${default}."`
	URLFile   string `name:"url-file" required:"" placeholder:"FILE" help:"Write the URL for clients here, for only you to read."`
	Advertise string `placeholder:"HOST[:PORT]" help:"The address in the URL, if clients know this machine by another."`

	Identity  string `group:"Secrets" placeholder:"FILE" help:"Keep the certificate and the token here, so that a restart keeps the URL."`
	Cert      string `group:"Secrets" and:"own" placeholder:"FILE" help:"Your own certificate, in PEM."`
	Key       string `group:"Secrets" and:"own" placeholder:"FILE" help:"Its private key, in PEM."`
	TokenFile string `group:"Secrets" placeholder:"FILE" help:"Your own token. By default $$KERNFLOW_TOKEN, or else a new one."`

	MaxClients uint16         `group:"Limits" placeholder:"N" help:"Devices open at once. By default 64."`
	MaxMB      uint32         `group:"Limits" name:"max-mb" placeholder:"N" help:"Mebibytes of a device for one client. By default nine tenths of it."`
	MaxStreams uint16         `group:"Limits" placeholder:"N" help:"Streams for one client. By default 256."`
	Silence    time.Duration  `group:"Limits" placeholder:"TIME" help:"Free the memory of a client that is out of reach this long. By default 30s."`
	Peer       []netip.Prefix `group:"Limits" xor:"peers" placeholder:"CIDR" help:"Networks of the servers that this one may copy from. By default none, or loopback if it listens there."`
	NoPeers    bool           `group:"Limits" xor:"peers" help:"Connect to no other server."`

	Drain   time.Duration `default:"30s" placeholder:"TIME" help:"How long clients may go on after SIGTERM or an interrupt. By default ${default}."`
	Metrics string        `placeholder:"ADDR" help:"Serve Prometheus metrics at http://ADDR/metrics."`
	JSON    bool          `help:"Write the log as JSON."`
}

func (*serveCmd) Help() string {
	return `Whoever has the URL can run code on this machine as you, so keep it secret. With $KERNFLOW_HUB set, ` +
		`the server also takes runs from that hub, and all its users can read the URL.

Examples:

  kernflow serve --listen 127.0.0.1:0 --url-file gpu.url
  kernflow serve --listen :7447 --url-file gpu.url --identity server.pem`
}

func (c *serveCmd) Run(ctx context.Context, out *console) error {
	config, err := c.config(out)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	server, err := remote.NewServer(listener, config)
	if err != nil {
		return err
	}
	defer server.Close()
	if c.Metrics != "" {
		stop, err := serveMetrics(c.Metrics, server, config.Logger)
		if err != nil {
			return err
		}
		defer stop()
	}
	served := make(chan error, 2)
	leave, err := c.join(ctx, out, server, config.Logger, served)
	if err != nil {
		return err
	}
	defer leave()
	if err := remote.WriteSecret(c.URLFile, server.URL()); err != nil {
		return err
	}
	config.Logger.Info("serving", "address", listener.Addr().String(), "url_file", c.URLFile)

	go func() { served <- server.Serve() }()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
	}
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.Drain)
	defer cancel()
	if server.Shutdown(draining) != nil {
		config.Logger.Warn("clients were cut off", "after", c.Drain)
	}
	return <-served
}

func (c *serveCmd) config(out *console) (config remote.ServerConfig, err error) {
	config = remote.ServerConfig{
		Advertise: c.Advertise, Peers: c.Peer, Logger: newLogger(out, c.JSON),
		Limits: remote.Limits{
			Clients: int(c.MaxClients), Memory: int64(c.MaxMB) << 20, Streams: int(c.MaxStreams), Silence: c.Silence,
		},
	}
	if c.NoPeers {
		config.Peers = []netip.Prefix{}
	}
	program, err := os.Executable()
	if err != nil {
		return config, err
	}
	config.Command = []string{program, "worker"}
	config.Identity, err = c.identity()
	return config, err
}

func (c *serveCmd) identity() (id remote.Identity, err error) {
	if c.Identity != "" {
		if id, err = remote.LoadIdentity(c.Identity); err != nil {
			return id, err
		}
	}
	if err := c.checkURLFile(); err != nil {
		return id, err
	}
	if c.Cert != "" {
		if id.Certificate, err = tls.LoadX509KeyPair(c.Cert, c.Key); err != nil {
			return id, fmt.Errorf("--cert and --key: %w", err)
		}
	}
	id.Token = cmp.Or(os.Getenv(remote.TokenVariable), id.Token)
	if c.TokenFile != "" {
		id.Token, err = remote.ReadSecret(c.TokenFile)
		if err == nil && id.Token == "" {
			err = fmt.Errorf("%s holds no token", c.TokenFile)
		}
	}
	return id, err
}

// checkURLFile keeps the URL from replacing a key.
func (c *serveCmd) checkURLFile() error {
	for _, input := range []string{c.Identity, c.Cert, c.Key, c.TokenFile} {
		if sameFile(c.URLFile, input) {
			return fmt.Errorf("--url-file would overwrite %s", input)
		}
	}
	return nil
}

// sameFile reports whether both names lead to one file that exists.
func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func serveMetrics(address string, server *remote.Server, log *slog.Logger) (stop func(), err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--metrics: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", server.Metrics())
	metrics := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() {
		if err := metrics.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("serving metrics", "error", err)
		}
	}()
	log.Info("metrics", "url", "http://"+listener.Addr().String()+"/metrics")
	return func() { _ = metrics.Close() }, nil
}

type workerCmd struct{}

func (*workerCmd) Run(context.Context, *console) error {
	if !remote.IsWorker() {
		return errors.New(`only "kernflow serve" starts a worker`)
	}
	os.Exit(remote.RunWorker())
	return nil
}
