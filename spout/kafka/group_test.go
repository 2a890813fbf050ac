//go:build services

package kafka_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

// awaitMembers waits until the group is stable with n members, and returns them.
func (f *fixture) awaitMembers(n int) (members []rdkafka.MemberDescription) {
	f.t.Helper()
	eventually(f.t, func() error {
		reply, err := f.admin.DescribeConsumerGroups(f.t.Context(), []string{f.group})
		if err != nil {
			return err
		}
		group := reply.ConsumerGroupDescriptions[0]
		if members = group.Members; len(members) != n || n > 0 && group.State != rdkafka.ConsumerGroupStateStable {
			return fmt.Errorf("the group is %v with %d members, want %d", group.State, len(members), n)
		}
		return nil
	})
	return members
}

// A victim is a run in a process of its own, which starts at Latest, prints each value and acks none.
type victim struct {
	Config kafka.Config
	Dir    string
}

const victimVariable = "KAFKA_TEST_VICTIM"

func init() {
	var v victim
	if json.Unmarshal([]byte(os.Getenv(victimVariable)), &v) != nil {
		return
	}
	go func() { // die with the test
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	v.Config.Start = kafka.Latest
	t := topology.New("test", topology.DataDir(v.Dir))
	records := topology.AddSpout(t, "kafka", kafka.Spout(v.Config))
	topology.AddBolt(t, "sink", records.Shuffle(), bolt.Sink(func(c *topology.Context, m kafka.Record) error {
		c.Hold()
		fmt.Println(string(m.Value))
		return nil
	}))
	topology.Main(t)
	os.Exit(1)
}

// crash runs a victim under a steady trickle of records, kills it at its first one, and returns that record's value
// and those that were produced after it.
func (f *fixture) crash(cfg kafka.Config) []string {
	f.t.Helper()
	cmd := exec.Command(must(os.Executable()))
	cmd.Env = append(os.Environ(), victimVariable+"="+string(must(json.Marshal(victim{cfg, f.dir}))))
	cmd.Stderr = f.t.Output()
	defer must(cmd.StdinPipe()).Close()
	out := bufio.NewReader(must(cmd.StdoutPipe()))
	if err := cmd.Start(); err != nil {
		f.t.Fatal(err)
	}
	defer func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}()
	first := make(chan string, 1)
	go func() {
		line, _ := out.ReadString('\n')
		_ = cmd.Process.Kill()
		first <- strings.TrimSpace(line)
	}()
	var produced []string
	eventually(f.t, func() error {
		produced = append(produced, f.produce(1, fmt.Sprint("v", len(produced)))...)
		if len(first) == 0 {
			return fmt.Errorf("the victim got none of %d records", len(produced))
		}
		return nil
	})
	i := slices.Index(produced, <-first)
	if i < 0 {
		f.t.Fatal("the victim ended by itself")
	}
	return produced[i:]
}

// longSession makes a dead member outlast the tests' patience, so that nothing passes by waiting for it.
func longSession(cfg kafka.Config) kafka.Config {
	cfg.Properties["session.timeout.ms"] = "290000"
	return cfg
}

func TestCrashBeforeTheFirstAckSkipsNothingAndIsTakenOverAtOnce(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f := onSharedBroker(t, 1)
		f.produce(1, "before the start")
		cfg := longSession(f.config())
		cfg.Start = kafka.Latest
		unacked := f.crash(cfg)

		r := f.start(cfg, setup{})
		r.await(unacked...)
		r.awaitGauge("lag", 0)
		r.wantExactly(unacked...)
	})
}

func TestStopAtEndAfterACrash(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f := onSharedBroker(t, 1)
		cfg := longSession(f.config())
		unacked := f.crash(cfg)
		f.once(cfg, setup{}).wantExactly(unacked...)
		f.awaitMembers(0)
	})
}

func TestReplacementReadsAnAddedTopic(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f := onSharedBroker(t, 1)
		cfg := longSession(f.config())
		unacked := f.crash(cfg)

		added := newFixture(t, f.brokers, 1)
		cfg.Topics = append(cfg.Topics, added.topic)
		f.start(cfg, setup{}).await(append(unacked, added.produce(1, "added")...)...)
	})
}

func TestOrphanIsFenced(t *testing.T) {
	f := onSharedBroker(t, 1)
	orphan := f.start(f.config(), setup{})
	replacement := must(rdkafka.NewConsumer(&rdkafka.ConfigMap{
		"bootstrap.servers": f.brokers, "group.id": f.group, "group.instance.id": f.awaitMembers(1)[0].GroupInstanceID,
	}))
	defer replacement.Close()
	if err := replacement.Subscribe(f.topic, nil); err != nil {
		t.Fatal(err)
	}
	wantError(t, orphan.wait(), "another process has taken this task's place")
}

// Two separate runs share a group, under each protocol. The second comes and goes while the first has records in flight.
func TestPartitionsAreRevokedAndGivenBack(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		t.Parallel()
		for name, property := range map[string][2]string{
			"eager":       {"partition.assignment.strategy", "range"},
			"cooperative": {"partition.assignment.strategy", "cooperative-sticky"},
			"consumer":    {"group.protocol", "consumer"},
		} {
			t.Run(name, func(t *testing.T) {
				f := onSharedBroker(t, 2)
				cfg := f.config()
				cfg.Properties[property[0]] = property[1]
				if name != "consumer" {
					longSession(cfg)
				}
				// Offset 3 of each partition is held: first as a stale delivery, and then, if it comes again, as a live one.
				stuck := func(m kafka.Record) bool { return m.Offset == 3 }
				first := f.start(cfg, setup{hold: stuck})
				first.await(f.produce(2, numbered("v", 10)...)...)

				second := f.start(cfg, setup{dir: t.TempDir(), hold: stuck, drain: time.Millisecond})
				eventually(t, func() error { return hasAtLeast(second, 2) })
				moved := second.messages()[0]
				if moved.Offset != 3 {
					t.Fatalf("the new owner began at %d, want 3: what was acked is committed first", moved.Offset)
				}
				stale := first.takeHeld(moved.Partition)
				second.cancel()
				wantError(t, second.wait(), "") // it leaves with its record unacked
				eventually(t, func() error {
					if first.heldIn(moved.Partition) == 0 {
						return fmt.Errorf("partition %d has not been given back", moved.Partition)
					}
					return nil
				})

				// The stale acks move nothing. The other partition's commit shows that they have had their chance.
				for _, h := range stale {
					h.Done(nil)
				}
				other := 1 - moved.Partition
				want := []int64{3, 3}
				want[other] = 5
				eventually(t, func() error {
					for _, h := range first.takeHeld(other) {
						h.Done(nil)
					}
					return f.checkOffsets(want...)
				})
				first.release()
				f.awaitOffsets(5, 5)
				first.drain()
				f.awaitMembers(0)
			})
		}
	})
}

func hasAtLeast(r *run, n int) error {
	if got := len(r.messages()); got < n {
		return fmt.Errorf("%d records have arrived, want %d", got, n)
	}
	return nil
}

// takeHeld hands over the held records of one partition.
func (r *run) takeHeld(partition int32) []topology.Held {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer delete(r.held, partition)
	return r.held[partition]
}

func (r *run) heldIn(partition int32) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.held[partition])
}

func TestTasksShareThePartitions(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f := onSharedBroker(t, 4)
		r := f.start(f.config(), tasks(3))
		for _, m := range f.awaitMembers(3) {
			if len(m.Assignment.TopicPartitions) == 0 || m.GroupInstanceID == "" {
				t.Errorf("a member has no partition or no instance id: %+v", m)
			}
		}
		values := f.produce(4, numbered("v", 4000)...)
		r.await(values...)
		r.drain()
		r.wantExactly(values...)
		if err := f.checkOffsets(1000, 1000, 1000, 1000); err != nil {
			t.Error(err)
		}
		r.awaitGauge("lag", 0)
	})
}

func TestStallLongerThanThePollIntervalKeepsTheMember(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f := onSharedBroker(t, 1)
		const interval = 10 * time.Second
		cfg := f.config()
		cfg.Properties["session.timeout.ms"] = fmt.Sprint(interval.Milliseconds())
		cfg.Properties["max.poll.interval.ms"] = fmt.Sprint(interval.Milliseconds())
		values := f.produce(1, numbered("v", 10)...)
		r := f.start(cfg, stalledAt("v0"))
		r.await("v0")
		before := f.awaitMembers(1)[0].ConsumerID

		time.Sleep(interval + 3*time.Second) // the stall itself
		values = append(values, f.produce(1, "during the stall")...)
		r.awaitGauge("lag", 11)
		r.release()
		f.awaitOffsets(11)
		r.wantExactly(values...)
		if after := f.awaitMembers(1)[0].ConsumerID; after != before {
			t.Errorf("the member %s was replaced by %s", before, after)
		}
	})
}

func TestBrokerOutage(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		t.Parallel()
		broker := testserver.StartKafka(t)
		f := newFixture(t, broker.Addr(), 2)
		before := f.produce(2, numbered("before", 10)...)
		r := f.start(f.config(), setup{hold: func(m kafka.Record) bool { return string(m.Value) == "before4" }})
		r.await(before...)
		f.awaitOffsets(2, 5)

		broker.Kill()
		r.awaitProblem("brokers", "cannot reach Kafka at "+broker.Addr())
		r.release()
		broker.Start()
		r.await(f.produce(2, numbered("after", 10)...)...)
		eventually(t, func() error {
			r.release() // in case the group was rebalanced, and the record came again
			return f.checkOffsets(10, 10)
		})
		r.awaitProblem("brokers", "")
		r.awaitGauge("lag", 0)
	})
}

// Each run has other instance ids than the last, so one member left behind would hold it up beyond the test's patience.
func TestDrainLeavesTheGroupToAnotherRun(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f := onSharedBroker(t, 4)
		cfg := longSession(f.config())
		for _, n := range []int{4, 2} {
			s := tasks(n)
			s.dir = t.TempDir()
			r := f.start(cfg, s)
			r.await(f.produce(4, numbered(fmt.Sprint(n, "v"), 8)...)...)
			r.drain()
			f.awaitMembers(0)
		}
		values := f.produce(4, numbered("v", 8)...)
		f.once(cfg, tasks(3)).wantExactly(values...)
		f.awaitMembers(0)
	})
}

// The tasks leave while the rebalances that their joining and leaving cause are under way.
func TestDrainDuringCooperativeRebalancesLeavesNoMember(t *testing.T) {
	t.Parallel()
	for i := range 8 {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			f := onSharedBroker(t, 4)
			cfg := longSession(f.config())
			cfg.Properties["partition.assignment.strategy"] = "cooperative-sticky"
			r := f.start(cfg, tasks(4))
			time.Sleep(time.Duration(i) * 300 * time.Millisecond) // not a wait: each run is drained at another stage
			r.drain()
			f.awaitMembers(0)
		})
	}
}
