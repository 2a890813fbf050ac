package flume_test

import (
	"fmt"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout/flume"
	"github.com/topo/topo/spout/listen"
	"github.com/topo/topo/topology"
)

// An agent's sink needs type = avro, hostname = 127.0.0.1 and port = 4141.
func Example() {
	t := topology.New("print")
	events := topology.AddSpout(t, "in", flume.Spout(listen.Config{Addr: "4141"}), topology.OnHost(nil))
	topology.AddBolt(t, "print", events.Shuffle(), bolt.Sink(func(_ *topology.Context, m flume.Message) error {
		_, err := fmt.Printf("%q %q\n", m.Headers, m.Body)
		return err
	}))
	topology.Main(t)
}

func ExampleParseEvent() {
	event, err := flume.ParseEvent([]byte("\x02\x02k\x02v\x00\x04hi"))
	fmt.Printf("%v %s %v\n", event.Headers, event.Body, err)
	// Output: map[k:v] hi <nil>
}
