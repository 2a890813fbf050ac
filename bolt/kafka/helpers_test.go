package kafka

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

const deadline = 2 * time.Minute

var discard = slog.New(slog.DiscardHandler)

var eventually = poll.Limit(deadline).Until

// A sink is a running topology that writes the records that it is sent.
type sink struct {
	t     testing.TB
	topo  *topology.Topology
	dir   string
	in    chan Record
	ended chan error
	stop  context.CancelFunc
}

func start(t testing.TB, cfg Config, settings ...topology.Setting) *sink {
	s := &sink{t: t, dir: t.TempDir(), in: make(chan Record, 1024), ended: make(chan error, 1)}
	s.topo = topology.New("test", append(settings, topology.DataDir(s.dir), topology.Logger(discard))...)
	records := topology.AddSpout(s.topo, "in", spout.Chan(s.in))
	topology.AddBolt(s.topo, "out", records.Global(), Bolt(cfg, func(r Record) (Record, error) { return r, nil }))
	var ctx context.Context
	ctx, s.stop = context.WithTimeout(t.Context(), deadline)
	t.Cleanup(s.stop)
	go func() { s.ended <- topology.Run(ctx, s.topo) }()
	return s
}

func (s *sink) send(records ...Record) *sink {
	s.t.Helper()
	for _, r := range records {
		select {
		case s.in <- r:
		case err := <-s.ended:
			s.t.Fatalf("the run ended with %v: %v", err, s.topo.Status())
		}
	}
	return s
}

func (s *sink) awaitAcked(n int) {
	s.t.Helper()
	eventually(s.t, fmt.Sprint(n, " are acked"), func() bool { return s.acked() >= n })
}

func (s *sink) acked() (n int) {
	for _, task := range s.topo.Status() {
		if task.GetComponent() == "out" {
			n += int(task.GetAcked())
		}
	}
	return n
}

func (s *sink) problems() (all string) {
	for _, task := range s.topo.Status() {
		for _, p := range task.GetProblems() {
			all += p.GetSubject() + ": " + p.GetError() + "\n"
		}
	}
	return all
}

func (s *sink) awaitProblem(words string) {
	s.t.Helper()
	eventually(s.t, "a problem says "+words, func() bool { return strings.Contains(s.problems(), words) })
}

// finish drains the topology, and returns the errors of its dead letters.
func (s *sink) finish() (reasons []string) {
	s.t.Helper()
	close(s.in)
	if err := <-s.ended; err != nil {
		s.t.Fatalf("the run ended with %v: %v", err, s.topo.Status())
	}
	for l, err := range topology.ReadDeadLetters(filepath.Join(s.dir, "test")) {
		if err != nil {
			s.t.Fatal(err)
		}
		reasons = append(reasons, l.Error)
	}
	return reasons
}

// expect finishes, and checks that there is one dead letter for each of the words, in any order, and no other.
func (s *sink) expect(words ...string) {
	s.t.Helper()
	reasons := s.finish()
	all := strings.Join(reasons, "\n")
	for _, w := range words {
		if !strings.Contains(all, w) {
			s.t.Errorf("no dead letter says %q", w)
		}
	}
	if len(reasons) != len(words) || s.t.Failed() {
		s.t.Fatalf("there are %d dead letters, want %d:\n%.2000s", len(reasons), len(words), all)
	}
}

// numbered returns the records from one number up to another. They have seven keys, and a value of 100 digits.
func numbered(from, to int) (records []Record) {
	for i := from; i < to; i++ {
		records = append(records, Record{Key: fmt.Append(nil, i%7), Value: fmt.Appendf(nil, "%0100d", i)})
	}
	return records
}

// checkNumbered checks that got is numbered(0, n), each record once and each key in its order.
func checkNumbered(t testing.TB, got []*kgo.Record, n int) {
	t.Helper()
	seen := map[string]int{}
	for _, r := range got {
		key, _ := strconv.Atoi(string(r.Key))
		if i, err := strconv.Atoi(string(r.Value)); err != nil || i != key+7*seen[string(r.Key)] {
			t.Fatalf("key %d has the record %d (%v) where %d should be", key, i, err, key+7*seen[string(r.Key)])
		}
		seen[string(r.Key)]++
	}
	if len(got) != n {
		t.Fatalf("the topic has %d records, want %d", len(got), n)
	}
}

// A peer is a Kafka client that shares no code with the bolt.
type peer struct {
	t    testing.TB
	opts []kgo.Opt
}

func peerOf(t testing.TB, addr string, opts ...kgo.Opt) peer {
	return peer{t, append(opts, kgo.SeedBrokers(addr))}
}

func (p peer) client(opts ...kgo.Opt) *kgo.Client {
	p.t.Helper()
	c, err := kgo.NewClient(append(opts, p.opts...)...)
	if err != nil {
		p.t.Fatal(err)
	}
	return c
}

// create makes a topic with four partitions. Settings are written key=value.
func (p peer) create(topic string, settings ...string) {
	p.t.Helper()
	c := p.client()
	defer c.Close()
	spec := kmsg.NewCreateTopicsRequestTopic()
	spec.Topic, spec.NumPartitions, spec.ReplicationFactor = topic, 4, 1
	for _, s := range settings {
		key, value, _ := strings.Cut(s, "=")
		spec.Configs = append(spec.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, spec)
	reply, err := request.RequestWith(p.t.Context(), c)
	if err == nil {
		err = kerr.ErrorForCode(reply.Topics[0].ErrorCode)
	}
	if err != nil {
		p.t.Fatal(err)
	}
}

// size returns the number of records in a topic of four partitions.
func (p peer) size(topic string) (n int) {
	p.t.Helper()
	c := p.client()
	defer c.Close()
	eventually(p.t, "the topic's ends are known", func() bool {
		request := kmsg.NewPtrListOffsetsRequest()
		request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic}}
		for i := range int32(4) {
			end := kmsg.NewListOffsetsRequestTopicPartition()
			end.Partition, end.Timestamp = i, -1
			request.Topics[0].Partitions = append(request.Topics[0].Partitions, end)
		}
		reply, err := request.RequestWith(p.t.Context(), c)
		n = 0
		if err != nil {
			return false
		}
		for _, end := range reply.Topics[0].Partitions {
			n += int(end.Offset)
			if end.ErrorCode != 0 {
				return false
			}
		}
		return true
	})
	return n
}

// read returns all of a topic's records, each partition's in order.
func (p peer) read(topic string) (records []*kgo.Record) {
	p.t.Helper()
	n := p.size(topic)
	c := p.client(kgo.ConsumeTopics(topic), kgo.FetchMaxWait(100*time.Millisecond))
	defer c.Close()
	ctx, cancel := context.WithTimeout(p.t.Context(), deadline)
	defer cancel()
	for len(records) < n {
		records = append(records, c.PollFetches(ctx).Records()...)
		if ctx.Err() != nil {
			p.t.Fatalf("read %d of %d records", len(records), n)
		}
	}
	return records
}
