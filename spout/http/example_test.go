package http_test

import (
	"fmt"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout/http"
	"github.com/topo/topo/spout/listen"
	"github.com/topo/topo/topology"
)

// Try it with: curl --data-binary @FILE 127.0.0.1:7670
func Example() {
	t := topology.New("print")
	lines := topology.AddSpout(t, "in", http.Spout(listen.Config{Addr: "7670"}), topology.OnHost(nil))
	topology.AddBolt(t, "print", lines.Shuffle(), bolt.Sink(func(_ *topology.Context, line http.Line) error {
		_, err := fmt.Printf("%s sent %q\n", line.From, line.Data)
		return err
	}))
	topology.Main(t)
}
