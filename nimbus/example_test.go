package nimbus_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/topo/topo/nimbus"
)

// A service can be its cluster's nimbus. This one stops as soon as it is ready; a real one runs until it is interrupted.
func ExampleRun() {
	etcd, dir, cleanUp := exampleEtcd() // the address of your etcd, and a folder
	defer cleanUp()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	err := nimbus.Run(ctx, nimbus.Config{
		Etcd:   []string{etcd},
		Dir:    dir,
		Listen: "127.0.0.1:0",
		Web:    "127.0.0.1:0",
		Logger: slog.New(slog.DiscardHandler),
		Ready: func(at nimbus.Addresses) {
			log.Printf("use topo --nimbus %s, or open %s", at.API, at.Web)
			fmt.Println("ready")
			stop()
		},
	})
	fmt.Println("stopped:", err)
	// Output:
	// ready
	// stopped: <nil>
}
