package nimbus_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/topo/topo/nimbus"
)

// A service can be its cluster's nimbus. This one needs an etcd on this machine, and runs until it is interrupted.
func ExampleRun() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	err := nimbus.Run(ctx, nimbus.Config{
		Etcd: []string{"127.0.0.1:2379"},
		Dir:  "data/nimbus",
		Web:  "127.0.0.1:7680",
		Ready: func(at nimbus.Addresses) {
			fmt.Printf("use topo --nimbus %s, or open %s\n", at.API, at.Web)
		},
	})
	if err != nil {
		log.Print(err)
	}
}
