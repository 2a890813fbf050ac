package topology_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

var visits = topology.NewState[string, int]("visits")

func countVisit(c *topology.Context, user string) error {
	n := visits.Update(c, user)
	*n++
	fmt.Println(user, *n)
	return nil
}

// The second run takes up the counts of the first, and reads only what is new.
func ExampleState() {
	dir, err := os.MkdirTemp("", "visits")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	for _, source := range [][]string{{"ann", "bob"}, {"ann", "bob", "ann"}} {
		t := topology.New("visits", topology.DataDir(dir))
		users := topology.AddSpout(t, "users", spout.Values(source...))
		byUser := topology.Fields(users, func(user string) string { return user })
		topology.AddBolt(t, "count", byUser, bolt.Sink(countVisit), topology.Keep(visits))
		if err := topology.Run(context.Background(), t); err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// ann 1
	// bob 1
	// ann 2
}
