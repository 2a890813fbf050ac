// Command clients has the limits of the workloads that use a server: bare loops around a client, with no topology.
package main

import (
	"flag"
	"log"

	"github.com/topo/topo/internal/bench/probe"
)

var (
	report      = probe.New()
	job         = flag.String("job", "", "kafka")
	parallelism = flag.Int("parallelism", 1, "the factor for the number of loops")
	brokers     = flag.String("brokers", "", "Kafka's address")
	topic       = flag.String("topic", "", "the topic to read")
	_           = flag.String("group", "", "not used: every subject on Kafka is given a group")
	partitions  = flag.Int("partitions", 4, "how many partitions the topic has")
	offset      = flag.Int64("offset", 0, "where the backlog starts in each partition")
)

func main() {
	flag.Parse()
	switch *job {
	case "kafka":
		log.Fatal(readKafka())
	default:
		log.Fatalf("there is no job %q", *job)
	}
}
