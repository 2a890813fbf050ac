package supervisor_test

import (
	"context"
	"fmt"
	"log"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/supervisor"
	"github.com/topo/topo/topology"
)

// A service can be a host of the cluster, and run its workers as goroutines.
func ExampleRun() {
	build := func(args []string) *topology.Topology {
		t := topology.New("echo")
		words := topology.AddSpout(t, "words", spout.Values(args...))
		topology.AddBolt(t, "print", words.Shuffle(), bolt.Sink(func(_ *topology.Context, word string) error {
			_, err := fmt.Println(word)
			return err
		}))
		return t
	}
	err := supervisor.Run(context.Background(), supervisor.Config{
		Etcd: []string{"127.0.0.1:2379"},
		Dir:  "/var/lib/myservice/topo",
		Work: func(ctx context.Context, job supervisor.Job) error {
			return topology.Work(ctx, build(job.Args), job.Ticket)
		},
	})
	if err != nil {
		log.Fatal(err)
	}
}
