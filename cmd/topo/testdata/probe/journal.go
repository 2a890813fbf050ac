package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/topology"
)

// journal counts for ever, on one host, and appends each number to the file JOURNAL in the
// folder $BOOKS, with the text of its file conf/mode.txt. That text also says how it misbehaves. Its sink has an outage
// for as long as $BOOKS has a file OUTAGE.
func journal(args []string) *topology.Topology {
	text, err := os.ReadFile("conf/mode.txt")
	if err != nil {
		log.Fatal(err)
	}
	mode, books := string(text), os.Getenv("BOOKS")
	if mode == "cannot-start" && os.Getenv("TOPO_TICKET") != "" {
		log.Fatal("no licence for this host")
	}
	if args[0] == "tally" {
		return tally(mode)
	}
	t := topology.New("journal", topology.DrainTimeout(3*time.Second))
	numbers := topology.AddSpout(t, "numbers", counterIn(books), topology.OnHost(nil))
	topology.AddBolt(t, "sink", numbers.Shuffle(), bolt.Sink(func(_ *topology.Context, n int) error {
		switch _, noOutage := os.Stat(filepath.Join(books, "OUTAGE")); {
		case mode == "crash":
			log.Fatal("out of cheese")
		case mode == "hang":
			select {}
		case mode == "refuse":
			return topology.Permanent(errors.New("not my kind of number"))
		case mode == "wrong-store", noOutage == nil:
			return topology.Unavailable(errors.New("the store is down"))
		}
		return enter("JOURNAL", n, mode, args, os.Getenv("NOTE"))
	}))
	return t
}

// enter appends a line to a file in $BOOKS.
func enter(file string, words ...any) error {
	f, err := os.OpenFile(filepath.Join(os.Getenv("BOOKS"), file), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(f, words...)
	return errors.Join(err, f.Close())
}
