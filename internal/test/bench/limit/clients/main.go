// Command clients has the limits of the workloads that use a server: bare loops around a client, with no topology.
//
// The limit of a store holds all that it will send in memory before it is timed. That is the log pipeline's own output,
// and the pipeline also sets up the tables or indices, so a limit follows any change of format.
package main

import (
	"flag"
	"log"

	"github.com/topo/topo/internal/test/bench/probe"
)

var (
	report      = probe.New()
	job         = flag.String("job", "", "kafka, hbase or elasticsearch; or save-rows, which prepares for hbase")
	parallelism = flag.Int("parallelism", 1, "the factor for the number of loops")

	brokers    = flag.String("brokers", "", "Kafka's address")
	topic      = flag.String("topic", "", "the topic to read")
	partitions = flag.Int("partitions", 0, "how many partitions the topic has")
	offset     = flag.Int64("offset", 0, "where the backlog starts in each partition")

	config = flag.String("config", "", "the log pipeline's file")
	store  = flag.String("store", "", "the address of ZooKeeper or of Elasticsearch")
	rows   = flag.String("rows", "", "the file that save-rows writes and hbase reads")
	proxy  = flag.String("proxy", "", "the address that the pipeline's file gives for Elasticsearch")
)

func main() {
	flag.Parse()
	run, known := map[string]func() error{
		"kafka": readKafka, "save-rows": saveRows, "hbase": writeRows, "elasticsearch": writeDocuments,
	}[*job]
	if !known {
		log.Fatalf("there is no job %q", *job)
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}
