package client_test

import (
	"context"
	"fmt"
	"log"

	"github.com/topo/topo/nimbus/client"
)

// This submits a topology to supervisors that have its code built in. To submit a binary or a package to any other
// cluster, set Program.Path in place of Graph.
func Example() {
	address, stop := startCluster("") // etcd, a nimbus and a supervisor in this process
	defer stop()

	ctx := context.Background()
	cluster, err := client.Connect(client.Config{Nimbus: []string{address}})
	if err != nil {
		log.Panic(err)
	}
	defer cluster.Close()

	graph, err := build(nil).Graph()
	if err != nil {
		log.Panic(err)
	}
	status, err := cluster.Submit(ctx, client.Submission{Program: client.Program{Graph: graph}, Workers: 2})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(status.GetName(), "runs on", len(status.GetWorkers()), "workers")

	killed, err := cluster.Kill(ctx, status.GetName())
	if err != nil {
		log.Panic(err)
	}
	fmt.Println("drained:", killed.GetDrained())
	// Output:
	// counts runs on 2 workers
	// drained: true
}
