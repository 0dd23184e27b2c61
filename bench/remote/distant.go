package main

import (
	"fmt"
	"net"
	"strings"
	"time"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/remote"
)

const roundTrip = 20 * time.Millisecond

// distant times dependent ops and a read through a link with a long round trip.
func (b *bench) distant() error {
	const ops = 1000
	server, err := remote.Address(b.url)
	if err != nil {
		return err
	}
	proxy, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer proxy.Close()
	go relay(proxy, server)
	slow, err := remote.Open(b.ctx, strings.Replace(b.url, server, proxy.Addr().String(), 1), b.device)
	if err != nil {
		return err
	}
	defer slow.Close()
	both, err := counters([2]*kf.Device{slow, b.far})
	if err != nil {
		return err
	}
	us, err := b.medians(1, b.chain(both[0], ops), b.chain(both[1], ops))
	if err != nil {
		return err
	}
	trips := (us[0] - us[1]) / float64(roundTrip.Microseconds())
	fmt.Fprintf(b.out, "%d ops and a read, %v away\t%.1f ms\tloopback %.1f\t%+.2f round trips\t< 3: %s\n",
		ops, roundTrip, us[0]/1e3, us[1]/1e3, trips, verdict(trips < 3))
	return nil
}

func relay(proxy net.Listener, server string) {
	for {
		near, err := proxy.Accept()
		if err != nil {
			return
		}
		far, err := net.Dial("tcp", server)
		if err != nil {
			near.Close()
			continue
		}
		go delay(far, near)
		go delay(near, far)
	}
}

// delay holds each packet for half a round trip, and limits no rate.
func delay(to, from net.Conn) {
	type packet struct {
		data []byte
		due  time.Time
	}
	flying := make(chan packet, 1024)
	go func() {
		defer close(flying)
		for {
			data := make([]byte, 32<<10)
			n, err := from.Read(data)
			if flying <- (packet{data[:n], time.Now().Add(roundTrip / 2)}); err != nil {
				return
			}
		}
	}()
	defer to.Close()
	for p := range flying {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data)
	}
}
