// Httpfilter is an HTTP server that blurs images. All requests share one graph.
//
//	go run ./examples/httpfilter [-device cuda] [-listen 127.0.0.1:8080]
//	curl --data-binary @photo.png 'http://127.0.0.1:8080/blur?radius=8' -o blurred.png
package main

import (
	"cmp"
	"context"
	"flag"
	"log"
	"net"
	"net/http"
	"time"

	kf "github.com/kernflow/kernflow"
)

func main() {
	device := flag.String("device", "", `"cuda", "opencl" or "cpu" (default: the best one here)`)
	listen := flag.String("listen", "127.0.0.1:8080", "the address to serve on")
	flag.Parse()
	log.SetFlags(0)
	log.Fatal(serve(context.Background(), *device, *listen))
}

func serve(ctx context.Context, device, address string) (err error) {
	dev, err := kf.Open(ctx, device)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, dev.Close()) }()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	log.Printf("POST a PNG or JPEG to http://%s/blur?radius=8; running on %s", listener.Addr(), dev.Info().Spec)
	server := &http.Server{Handler: newHandler(dev), ReadTimeout: 30 * time.Second, WriteTimeout: time.Minute}
	return server.Serve(listener)
}
