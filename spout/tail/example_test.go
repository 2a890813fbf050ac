package tail_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout/tail"
	"github.com/topo/topo/topology"
)

// Each run continues where the last one stopped. Without StopAtEnd, the spout would follow the file.
func ExampleSpout() {
	dir, err := os.MkdirTemp("", "tail")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	file, err := os.Create(filepath.Join(dir, "app.log"))
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()

	for _, line := range []string{"started", "stopped"} {
		fmt.Fprintln(file, line)

		t := topology.New("tail", topology.DataDir(dir))
		records := topology.AddSpout(t, "files", tail.Spout(tail.Config{
			Paths:     []string{filepath.Join(dir, "*.log")},
			StopAtEnd: true,
		}), topology.OnHost(nil))
		topology.AddBolt(t, "print", records.Global(), bolt.Sink(func(_ *topology.Context, r tail.Record) error {
			_, err := fmt.Println(filepath.Base(r.Path), r.Offset, r.Text)
			return err
		}))
		if err := topology.Run(context.Background(), t); err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// app.log 0 started
	// app.log 8 stopped
}

// A stack trace stays with the line before it.
func ExampleRecords() {
	text := "ERROR no stock\njava.lang.IllegalStateException\n\tat Shop.buy(Shop.java:7)\nINFO retrying\n"
	for r, err := range tail.Records(strings.NewReader(text), tail.Config{StartsRecord: tail.Java}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("line %d: %q\n", r.Number, r.Text)
	}
	// Output:
	// line 1: "ERROR no stock\njava.lang.IllegalStateException\n\tat Shop.buy(Shop.java:7)"
	// line 4: "INFO retrying"
}
