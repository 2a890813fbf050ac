package kafka_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/topo/topo/spout/kafka"
)

// A door is a broker's listener. While it is shut it hangs up on everyone, and the broker stays the listed leader.
type door struct {
	net.Listener
	mu     sync.Mutex
	closed bool
	inside []net.Conn
}

func (d *door) Accept() (net.Conn, error) {
	for {
		conn, err := d.Listener.Accept()
		if err != nil {
			return nil, err
		}
		d.mu.Lock()
		closed := d.closed
		d.inside = append(d.inside, conn)
		d.mu.Unlock()
		if !closed {
			return conn, nil
		}
		conn.Close()
	}
}

func (d *door) shut(closed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = closed
	if closed {
		for _, conn := range d.inside {
			conn.Close()
		}
		d.inside = nil
	}
}

// A trio is three brokers. Broker n leads partition n, broker 1 is the seed and the coordinator, and 2 the controller.
type trio struct {
	*fixture
	cluster *kfake.Cluster
	doors   []*door
}

func onThreeBrokers(t *testing.T) *trio {
	t.Parallel()
	c := &trio{}
	c.cluster = fakeCluster(t, kfake.NumBrokers(3), kfake.ListenFn(func(network, address string) (net.Listener, error) {
		l, err := net.Listen(network, address)
		c.doors = append(c.doors, &door{Listener: l})
		return c.doors[len(c.doors)-1], err
	}))
	c.fixture = newFixture(t, c.cluster.ListenAddrs()[1], 3)
	for p := range int32(3) {
		c.lead(p, p)
	}
	for name, i := c.group, 0; c.cluster.CoordinatorFor(c.group) != 1; i++ {
		c.group = fmt.Sprint(name, i)
	}
	return c
}

func (c *trio) lead(partition, broker int32) {
	c.t.Helper()
	if err := c.cluster.MoveTopicPartition(c.topic, partition, broker); err != nil {
		c.t.Fatal(err)
	}
}

// inPartition splits what produce dealt over three partitions.
func inPartition(p int, values []string) (in, others []string) {
	for i, v := range values {
		if i%3 == p {
			in = append(in, v)
		} else {
			others = append(others, v)
		}
	}
	return in, others
}

func TestStopAtEndWaitsForAnAbsentLeaderAndReadsTheOthers(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		c := onThreeBrokers(t)
		values := c.produce(3, numbered("v", 30)...)
		_, others := inPartition(0, values)
		c.doors[0].shut(true)
		cfg := c.config()
		cfg.StopAtEnd = true
		r := c.start(cfg, setup{})
		r.await(others...)
		r.awaitProblem("brokers", c.topic+"[0]")
		c.doors[0].shut(false)
		if err := r.wait(); err != nil {
			t.Fatal(err)
		}
		r.wantExactly(values...)
	})
}

func TestAnOlderCheckpointIsExactThoughALeaderIsAway(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		c := onThreeBrokers(t)
		before := c.produce(3, numbered("a", 30)...)
		c.countToEnd(setup{}).wantCounted(before...)
		older := t.TempDir()
		if err := os.CopyFS(older, os.DirFS(c.dir)); err != nil {
			t.Fatal(err)
		}
		values := c.produce(3, numbered("b", 30)...)
		c.countToEnd(setup{}).wantCounted(values...) // so the group is ahead of the older checkpoint

		c.dir = older
		c.doors[0].shut(true)
		r := c.countToEnd(setup{})
		_, others := inPartition(0, values)
		r.await(others...)
		r.awaitProblem("brokers", c.topic+"[0]")
		c.doors[0].shut(false)
		r.wantCounted(values...)
		r.awaitLost(0)
	})
}

func TestAFirstCheckpointLosesNothingOfAnAbsentLeader(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		c := onThreeBrokers(t)
		first, others := inPartition(0, c.produce(3, numbered("v", 30)...))
		if err := c.cluster.DeleteRecords(c.topic, 0, 4); err != nil { // before the spout's time, and so no loss
			t.Fatal(err)
		}
		c.doors[0].shut(true)
		r := c.count(c.config(), setup{})
		r.await(others...)
		r.cancel()
		r.wantCounted(others...)

		c.doors[0].shut(false)
		r = c.countToEnd(setup{})
		r.wantCounted(first[4:]...)
		r.awaitLost(0)
	})
}

// onListOffsets has answer decide on each question about the end of partition 0, or its offset at a time.
func (c *trio) onListOffsets(answer func(*kmsg.ListOffsetsRequest) (kmsg.Response, error, bool)) {
	c.cluster.ControlKey(int16(kmsg.ListOffsets), func(r kmsg.Request) (kmsg.Response, error, bool) {
		c.cluster.KeepControl()
		request := r.(*kmsg.ListOffsetsRequest)
		if p := request.Topics[0].Partitions[0]; p.Partition == 0 && p.Timestamp != -2 {
			return answer(request)
		}
		return nil, nil, false
	})
}

func TestADoubtfulEndRepeatsNothing(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		t.Parallel()
		for name, answer := range map[string]func(*kmsg.ListOffsetsRequest) (kmsg.Response, error){
			"a dropped connection": func(*kmsg.ListOffsetsRequest) (kmsg.Response, error) { return nil, errors.New("hang up") },
			"a new leader's lower end": func(request *kmsg.ListOffsetsRequest) (kmsg.Response, error) {
				reply := request.ResponseKind().(*kmsg.ListOffsetsResponse)
				reply.Topics = []kmsg.ListOffsetsResponseTopic{{
					Topic: request.Topics[0].Topic, Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: 3}},
				}}
				return reply, nil
			},
		} {
			t.Run(name, func(t *testing.T) {
				c := onThreeBrokers(t)
				values := c.produce(3, numbered("a", 30)...)
				c.once(c.config(), setup{}).wantExactly(values...)
				var asked atomic.Int32
				c.onListOffsets(func(request *kmsg.ListOffsetsRequest) (kmsg.Response, error, bool) {
					if asked.Add(1) > 2 {
						return nil, nil, false
					}
					reply, err := answer(request)
					return reply, err, true
				})
				r := c.start(c.config(), setup{})
				values = c.produce(3, numbered("b", 3)...)
				c.awaitOffsets(11, 11, 11)
				r.wantExactly(values...)
				r.awaitLost(0)
			})
		}
	})
}

func TestOffsetsNameThePartitionOfAnAbsentLeader(t *testing.T) {
	c := onThreeBrokers(t)
	c.produce(3, numbered("v", 30)...)
	c.onListOffsets(func(request *kmsg.ListOffsetsRequest) (kmsg.Response, error, bool) {
		return nil, errors.New("hang up"), request.Topics[0].Partitions[0].Timestamp > 0
	})
	_, err := kafka.SetOffsets(t.Context(), c.config(), kafka.Seek{To: kafka.At(time.Now().Add(-time.Hour))})
	wantError(t, err, c.topic+"[0]")
	for _, p := range must(kafka.Offsets(t.Context(), c.config())) {
		if p.Committed != -1 || p.Latest != 10 {
			t.Errorf("after a failed move, %+v", p)
		}
	}
	c.doors[0].shut(true)
	_, err = kafka.Offsets(t.Context(), c.config())
	wantError(t, err, c.topic+"[0]")
}

func TestNothingWaitsForTheController(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		t.Parallel()
		for _, mode := range []string{"from the start", "while running", "from the start with state", "while running with state"} {
			t.Run(mode, func(t *testing.T) {
				c := onThreeBrokers(t)
				c.lead(2, 1)
				values := c.produce(3, numbered("a", 30)...)
				c.doors[2].shut(strings.HasPrefix(mode, "from the start"))
				var r *run
				if strings.HasSuffix(mode, "state") {
					r = c.count(c.config(), setup{}).run
				} else {
					r = c.start(c.config(), setup{})
				}
				c.awaitOffsets(10, 10, 10)
				c.doors[2].shut(true)
				values = append(values, c.produce(3, numbered("b", 30)...)...)
				c.awaitOffsets(20, 20, 20)
				r.wantExactly(values...)
			})
		}
	})
}

// Some tasks have no partition, and so must hear from the coordinator in another way than by their commits.
func TestADrainAfterTheCoordinatorsBrokerHasLeft(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		c := onThreeBrokers(t)
		c.brokers = c.cluster.ListenAddrs()[0]
		r := c.start(c.config(), tasks(5))
		r.await(c.produce(3, numbered("a", 30)...)...)
		r.awaitGauge("lag", 0)
		if err := c.cluster.RemoveNode(1); err != nil {
			t.Fatal(err)
		}
		r.await(c.produce(3, numbered("b", 30)...)...)
		r.drain()
		for _, p := range must(kafka.Offsets(t.Context(), c.config())) {
			if p.Committed != 20 {
				t.Errorf("after the drain, %+v", p)
			}
		}
	})
}

func TestFetchingFollowsTheLeaders(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		c := onThreeBrokers(t)
		r := c.count(c.config(), setup{})
		var values []string
		for round := range int32(6) {
			values = append(values, c.produce(3, numbered(fmt.Sprint(round, "-"), 30)...)...)
			r.await(values...)
			c.lead(0, (round+1)%3)
		}
		c.awaitOffsets(60, 60, 60)
		r.cancel()
		r.wantCounted(values...)
		r.awaitLost(0)
		values = c.produce(3, numbered("later", 3)...)
		c.countToEnd(setup{}).wantCounted(values...)
	})
}

// The broker plays a link that has turned slow, by never answering a fetch for much.
func TestFetchesShrinkWhenAFastLinkTurnsSlow(t *testing.T) {
	f, cluster := onFakeBroker(t, 1)
	cfg := f.config()
	cfg.Properties["socket.timeout.ms"] = "300000" // beyond the test's patience
	var slow, grown atomic.Bool
	cluster.ControlKey(int16(kmsg.Fetch), func(r kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		large := r.(*kmsg.FetchRequest).MaxBytes > 512<<10
		grown.Store(large)
		return nil, nil, large && slow.Load()
	})
	r := f.start(cfg, setup{})
	eventually(t, func() error {
		r.await(f.produce(1, fmt.Sprint(time.Now(), strings.Repeat("x", 400<<10)))...)
		if !grown.Load() {
			return errors.New("the fetches have not grown")
		}
		return nil
	})
	slow.Store(true)
	r.await(f.produce(1, "a")...) // which a fetch from before may still bring
	r.await(f.produce(1, "b")...)
}

func TestAFollowerInTheClientsRackIsRead(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		c := onThreeBrokers(t)
		c.cluster.SetFollowers(c.topic, 0, []int32{2})
		c.lead(2, 1)
		values := c.produce(1, "a", "b")
		c.cluster.ControlKey(int16(kmsg.Fetch), func(r kmsg.Request) (kmsg.Response, error, bool) {
			c.cluster.KeepControl()
			request := r.(*kmsg.FetchRequest)
			if c.cluster.CurrentNode() != 0 || len(request.Topics) == 0 {
				return nil, nil, false
			}
			p := kmsg.NewFetchResponseTopicPartition()
			p.HighWatermark, p.LastStableOffset = 2, 2
			if request.Rack == "east" {
				p.PreferredReadReplica = 2
			}
			return fetchReply(request, p), nil, true
		})
		cfg := c.config()
		cfg.Properties["client.rack"] = "east"
		c.once(cfg, setup{}).wantExactly(values...)
	})
}

func fetchReply(request *kmsg.FetchRequest, partitions ...kmsg.FetchResponseTopicPartition) *kmsg.FetchResponse {
	reply := request.ResponseKind().(*kmsg.FetchResponse)
	t := request.Topics[0]
	for i, p := range partitions {
		partitions[i].RecordBatches = append([]byte{}, p.RecordBatches...) // librdkafka refuses nil
	}
	reply.Topics = []kmsg.FetchResponseTopic{{Topic: t.Topic, TopicID: t.TopicID, Partitions: partitions}}
	return reply
}

func TestTheStatusNamesTheFetcher(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f, _ := onFakeBroker(t, 1)
		gauge := map[bool]string{false: "fetcher_franz_go", true: "fetcher_librdkafka"}[f.polls()]
		f.once(f.config(), tasks(2)).awaitGauge(gauge, 2)
	})
}

func TestAForbiddenFetchIsShownAndMadeAgain(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f, cluster := onFakeBroker(t, 1)
		values := f.produce(1, "a")
		var allowed atomic.Bool
		cluster.ControlKey(int16(kmsg.Fetch), func(r kmsg.Request) (kmsg.Response, error, bool) {
			cluster.KeepControl()
			if allowed.Load() {
				return nil, nil, false
			}
			p := kmsg.NewFetchResponseTopicPartition()
			p.ErrorCode = kerr.TopicAuthorizationFailed.Code
			return fetchReply(r.(*kmsg.FetchRequest), p), nil, true
		})
		r := f.start(f.config(), setup{})
		r.awaitProblem("fetch", "uthoriz")
		allowed.Store(true)
		r.await(values...)
		r.awaitProblem("fetch", "")
	})
}

// The coordinator is silent for most of a session, and then says that the member has been fenced.
func TestAMemberThatFencesItselfJoinsAgain(t *testing.T) {
	f, cluster := onFakeBroker(t, 1)
	cfg := f.config()
	cfg.Properties["session.timeout.ms"] = "6000"
	r := f.start(cfg, setup{})
	r.await(f.produce(1, "before")...)
	f.awaitOffsets(1)

	cluster.ControlKey(int16(kmsg.OffsetCommit), func(r kmsg.Request) (kmsg.Response, error, bool) {
		cluster.SleepControl(func() { time.Sleep(4500 * time.Millisecond) }) // the silence itself
		request := r.(*kmsg.OffsetCommitRequest)
		reply := request.ResponseKind().(*kmsg.OffsetCommitResponse)
		reply.Topics = []kmsg.OffsetCommitResponseTopic{{
			Topic: f.topic, Partitions: []kmsg.OffsetCommitResponseTopicPartition{{ErrorCode: kerr.FencedInstanceID.Code}},
		}}
		return reply, nil, true
	})
	r.awaitLog("joining again")
	r.await(f.produce(1, "after")...)
	f.awaitOffsets(2)
	r.drain()
	if strings.Contains(r.logged(), "no answer from") {
		t.Error("the fenced client did not close")
	}
}

func TestOldBrokers(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		t.Parallel()
		for name, versions := range map[string]*kversion.Versions{"0.11": kversion.V0_11_0(), "2.1": kversion.V2_1_0(), "3.0": kversion.V3_0_0()} {
			t.Run(name, func(t *testing.T) {
				f, _ := onFakeBroker(t, 2, kfake.MaxVersions(versions))
				for round := range 2 {
					values := f.produce(2, numbered(fmt.Sprint(round, "-"), 20)...)
					f.countToEnd(setup{}).wantCounted(values...)
				}
				values := f.produce(2, numbered("v", 20)...)
				f.once(f.config(), setup{dir: t.TempDir()}).wantExactly(values...)
			})
		}
	})
}

func TestLatestSkipsNoNewPartitionOnAnotherHost(t *testing.T) {
	t.Parallel()
	for _, added := range []string{"a partition", "a topic"} {
		t.Run(added, func(t *testing.T) {
			f, cluster := onFakeBroker(t, 1)
			f.produce(1, "before the start")
			cfg := f.config()
			cfg.Topics, cfg.Pattern, cfg.Start = nil, f.topic+".*", kafka.Latest
			f.once(cfg, setup{}).wantExactly()

			var values []string
			if added == "a topic" {
				more := newFixture(t, cluster.ListenAddrs()[0], 0)
				more.topic = f.topic + "-more"
				more.create(2)
				values = more.produce(2, "a", "b")
			} else {
				f.grow(2)
				values = f.produce(2, "a", "b")
			}
			f.once(cfg, setup{dir: t.TempDir()}).wantExactly(values...)
		})
	}
}

func TestEitherFetcherGoesOnFromTheOthersCheckpoint(t *testing.T) {
	f, _ := onFakeBroker(t, 2)
	for round := range 3 {
		cfg := f.config()
		cfg.StopAtEnd = true
		if round == 1 {
			cfg.Properties["socket.nagle.disable"] = "true"
		}
		values := f.produce(2, numbered(fmt.Sprint(round, "-"), 20)...)
		f.count(cfg, setup{}).wantCounted(values...)
	}
}
