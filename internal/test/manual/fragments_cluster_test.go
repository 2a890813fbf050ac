package manual_test

// The fragment of docs/cluster/embedding.md that calls a running cluster.

import (
	"context"
	"fmt"

	"github.com/topo/topo/nimbus/client"
)

var _ = submitFromGo

func submitFromGo(ctx context.Context) error {
	cluster, err := client.Connect(client.Config{Nimbus: []string{"n1:7627", "n2:7627"}, Certs: "certs/admin-ada"})
	if err != nil {
		return err
	}
	defer cluster.Close()

	status, err := cluster.Submit(ctx, client.Submission{Program: client.Program{Path: "./wordcount"}, Workers: 2})
	if err != nil {
		return err
	}
	fmt.Println(status.GetName(), "runs on", len(status.GetWorkers()), "workers")
	return nil
}
