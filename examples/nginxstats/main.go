// Nginxstats finds crawlers in nginx's traffic. It reads #CS# records from Kafka, masks them, follows each client in
// sliding windows, and writes the suspects back to Kafka.
//
//	KAFKA=localhost:9092 go run ./examples/nginxstats --config examples/nginxstats/nginxstats.yaml
package main

import (
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/topo/topo/logs"
	"github.com/topo/topo/topology"
)

type settings struct {
	config            string
	once              bool
	size, step, delay time.Duration
	idle              time.Duration
	tasks             int
	limits            limits
}

func main() {
	t, err := build(parseFlags(os.Args[1:]))
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
	topology.Main(t)
}

func parseFlags(args []string) (s settings) {
	flags := flag.NewFlagSet("nginxstats", flag.ExitOnError)
	flags.StringVar(&s.config, "config", "nginxstats.yaml", "the `file` with the source, its mask and the sinks")
	flags.BoolVar(&s.once, "once", false, "read to the source's present end, close every window and exit")
	flags.DurationVar(&s.size, "window", 5*time.Minute, "the length of a window")
	flags.DurationVar(&s.step, "step", time.Minute, "the time from one window to the next")
	flags.DurationVar(&s.delay, "delay", 10*time.Second, "how far out of order a partition's requests may be")
	flags.DurationVar(&s.idle, "idle", 30*time.Second, "how long windows wait for a partition that has nothing to read")
	flags.IntVar(&s.tasks, "tasks", 2, "the tasks that keep windows")
	flags.IntVar(&s.limits.requests, "requests", 600, "suspect a client with more requests in a window")
	flags.IntVar(&s.limits.pages, "pages", 200, "suspect a client with more distinct pages")
	flags.IntVar(&s.limits.agents, "agents", 10, "suspect a client with more distinct user agents")
	_ = flags.Parse(args) // it exits on an error
	if flags.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "error: unexpected argument %q: name the file with --config\n", flags.Arg(0))
		os.Exit(2)
	}
	return s
}

func build(s settings) (*topology.Topology, error) {
	cfg, err := logs.Load(s.config)
	if err != nil {
		return nil, err
	}
	if len(cfg.Sources) > 1 {
		return nil, fmt.Errorf("%s has %d sources: give it one, which may read several topics", s.config, len(cfg.Sources))
	}
	general, err := cfg.Settings()
	if err != nil {
		return nil, err
	}
	t := topology.New("nginxstats", general...)

	source := cfg.Sources[0]
	read := source.Read
	if s.once {
		read = source.ReadOnce
	}
	unparsed := read(t, source.Watermarks(s.delay), topology.IdleAfter(s.idle))
	parsed := source.Parse(t, source.Group(unparsed))
	suspects := findCrawlers(t, source.Clean(t, parsed), s)
	for _, sink := range cfg.Sinks {
		sink.Write(t, sink.Group(suspects))
	}
	if cfg.DeadLetters != nil {
		cfg.DeadLetters.Write(t)
	}
	return t, nil
}
