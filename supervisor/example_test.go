package supervisor_test

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/supervisor"
	"github.com/topo/topo/topology"
)

// A service can be a host of the cluster, and run its workers as goroutines. This one stops after its first word.
func ExampleRun() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	logger := slog.New(slog.DiscardHandler)
	build := func(args []string) *topology.Topology {
		t := topology.New("echo", topology.Logger(logger))
		words := topology.AddSpout(t, "words", spout.Values(args...))
		topology.AddBolt(t, "print", words.Shuffle(), bolt.Sink(func(_ *topology.Context, word string) error {
			defer stop()
			_, err := fmt.Println(word)
			return err
		}))
		return t
	}

	// In place of your own cluster: etcd, and a nimbus to which "echo hello" is submitted once a host has joined.
	etcd, dir, cleanUp := exampleCluster(build, "hello")
	defer cleanUp()

	err := supervisor.Run(ctx, supervisor.Config{
		Etcd:   []string{etcd},
		Dir:    dir,
		Logger: logger,
		Work: func(ctx context.Context, job supervisor.Job) error {
			return topology.Work(ctx, build(job.Args), job.Ticket)
		},
	})
	fmt.Println("stopped:", err)
	// Output:
	// hello
	// stopped: <nil>
}
