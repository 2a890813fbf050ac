package http_test

import (
	"context"
	"fmt"
	"log"
	"net"
	nethttp "net/http"
	"strings"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout/http"
	"github.com/topo/topo/spout/listen"
	"github.com/topo/topo/topology"
)

// The sender gets its answer only after every line has been processed.
func Example() {
	addr := freeAddress() // in a real program, a fixed port such as "7670"
	t := topology.New("print")
	lines := topology.AddSpout(t, "in", http.Spout(listen.Config{Addr: addr}), topology.OnHost(nil))
	topology.AddBolt(t, "print", lines.Shuffle(), bolt.Sink(func(_ *topology.Context, line http.Line) error {
		_, err := fmt.Printf("%q\n", line.Data)
		return err
	}))

	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		fmt.Println(post(addr, "first\nsecond\n"))
	}()
	if err := topology.Run(ctx, t); err != nil {
		log.Fatal(err)
	}
	// Output:
	// "first"
	// "second"
	// 204 No Content
}

// post sends a body, and tries again while the spout is still starting.
func post(addr, body string) (status string) {
	for range 600 {
		if resp, err := nethttp.Post("http://"+addr, "text/plain", strings.NewReader(body)); err == nil {
			resp.Body.Close()
			if resp.StatusCode != nethttp.StatusServiceUnavailable {
				return resp.Status
			}
		}
		time.Sleep(100 * time.Millisecond)
	}
	return "no answer"
}

func freeAddress() string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	defer l.Close()
	return l.Addr().String()
}
