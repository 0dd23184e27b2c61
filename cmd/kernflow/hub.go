package main

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/kernflow/kernflow/cluster/hub"
	"github.com/kernflow/kernflow/remote"
)

func init() { register("hub", "Run the hub of a cluster.", &hubCmd{}) }

type hubCmd struct {
	Listen    string        `default:"127.0.0.1:7448" placeholder:"ADDR" help:"The address to listen on. Port 0 picks a free one, and keeps to it. By default ${default}."`
	Store     string        `required:"" placeholder:"DIR" help:"The folder for queues, files, results and the hub's secret."`
	URLFile   string        `name:"url-file" required:"" placeholder:"FILE" help:"Write the URL for $$KERNFLOW_HUB here, for only you to read."`
	Advertise string        `placeholder:"HOST[:PORT]" help:"The address in the URL, if clients know this machine by another."`
	Keep      time.Duration `placeholder:"TIME" help:"How long results stay. By default as before, and at first 168h."`
	JSON      bool          `help:"Write the log as JSON."`
}

func (*hubCmd) Help() string {
	return `Whoever has the URL can run code on every worker, so keep it secret. Started again on its store, ` +
		`the hub has the same URL and has lost nothing.

Examples:

  kernflow hub --store hub --url-file hub.url
  kernflow hub --listen :7448 --store /var/lib/kernflow --url-file hub.url --keep 72h`
}

func (c *hubCmd) Run(ctx context.Context, out *console) error {
	log := newLogger(out, c.JSON)
	config := hub.Config{Store: c.Store, Listen: c.Listen, Advertise: c.Advertise, Keep: c.Keep, Logger: log}
	h, err := hub.Start(ctx, config)
	if err != nil {
		return err
	}
	defer h.Close()
	if err := c.checkURLFile(); err != nil {
		return err
	}
	if err := remote.WriteSecret(c.URLFile, h.URL()); err != nil {
		return err
	}
	log.Info("the hub is ready", "address", h.Address(), "store", c.Store, "url_file", c.URLFile)
	<-ctx.Done()
	return nil
}

// checkURLFile keeps the URL from replacing a file of the store.
func (c *hubCmd) checkURLFile() error {
	for _, name := range hub.Files() {
		if sameFile(c.URLFile, filepath.Join(c.Store, name)) {
			return errors.New("--url-file would overwrite the store's " + name)
		}
	}
	return nil
}
