package sinktest

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/topology"
)

// FlushAfter is the batching period to configure in the sink under test. It never elapses during a test, which proves
// that the sink does not depend on its timer to write a lone record or to drain.
const FlushAfter = time.Hour

// A Record describes one tuple that the suite sends to the sink.
type Record struct {
	// ID identifies the record. The sink must store it in a form that [Sink.Stored] can read back.
	ID int
	// Destination is 0 or 1, for two tables, indices or topics. It is always 0 if [Sink.Block] is nil.
	Destination int
	// Rejected asks for a value that the sink or its store always refuses.
	Rejected bool
}

// A Sink connects the suite to a sink of Ts and to its store, which must start empty. Value, Add, Stored and Outage are
// required. The functions report their own errors to the test.
type Sink[T any] struct {
	// Value returns the tuple for a record. Equal records must give equal tuples.
	Value func(Record) T
	// Add adds the sink's bolt to a topology. It may be called for several topologies, one after another.
	Add func(t *topology.Topology, in topology.Input[T])
	// Stored returns the ID of every record at a destination, in any order and once for each stored copy. It is also
	// called during an outage.
	Stored func(destination int) []int
	// Outage makes every write fail from the moment it returns until end is called. It might cut a connection with
	// [Proxy], lock a database, or move a folder away.
	Outage func() (end func())

	// Block makes only destination 1 refuse writes, until unblock is called. It is called before Add. Leave it nil for
	// a sink with one destination, which skips the case of out-of-order acks.
	Block func() (unblock func())
	// RejectReason is a part of the sink's error for a rejected record. Leave it empty if the sink can store any value,
	// which skips that case.
	RejectReason string
	// Appends says that the store cannot overwrite a record. The suite then accepts duplicates after an outage, when
	// the confirmation of a write may have been lost.
	Appends bool
}

// Run runs the suite's cases as parallel subtests. It calls newSink once for each, so that each has its own store.
func Run[T any](t *testing.T, newSink func(*testing.T) Sink[T]) {
	for name, test := range cases[T]() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sink := newSink(t)
			if sink.Value == nil || sink.Add == nil || sink.Stored == nil || sink.Outage == nil {
				t.Fatal("sinktest: a Sink needs Value, Add, Stored and Outage")
			}
			test(t, sink)
		})
	}
}

func cases[T any]() map[string]func(testing.TB, Sink[T]) {
	return map[string]func(testing.TB, Sink[T]){
		"ack after write": testAckAfterWrite[T], "out-of-order acks": testOutOfOrderAcks[T], "outage": testOutage[T],
		"rejected record": testRejected[T], "drain": testDrain[T], "drain in an outage": testDrainInOutage[T],
	}
}

// records returns the records with IDs from first up to end. They alternate between the destinations.
func (s Sink[T]) records(first, end int) []Record {
	var all []Record
	for id := first; id < end; id++ {
		all = append(all, Record{ID: id, Destination: id % s.destinations()})
	}
	return all
}

// at returns the records of one destination.
func at(destination int, records []Record) []Record {
	return slices.DeleteFunc(slices.Clone(records), func(r Record) bool { return r.Destination != destination })
}

func (s Sink[T]) destinations() int {
	if s.Block == nil {
		return 1
	}
	return 2
}

// An outage that begins at the moment of an ack finds the acked records in the store. The outage stops a write that is
// still under way, so a slow Stored cannot hide it. Such a write may yet win the race, so the case has many rounds.
func testAckAfterWrite[T any](t testing.TB, sink Sink[T]) {
	const rounds, size = 20, 100
	r := newRun(t, sink).start()
	for end := size; end <= rounds*size; end += size {
		r.emit(sink.records(end-size, end))
		r.await("acks", func() bool { return len(r.acked()) >= end })
		func() {
			defer sink.Outage()()
			r.wantAckedStored()
		}()
	}
	r.finish()
}

// Records behind a blocked one are stored and acked before it, and no ack goes to the wrong tuple.
func testOutOfOrderAcks[T any](t testing.TB, sink Sink[T]) {
	if sink.Block == nil {
		t.Skip("the sink has no Block")
	}
	all := sink.records(1, 401)
	r := newRun(t, sink)
	unblock := r.inject(sink.Block, at(1, all))
	defer unblock()
	r.start()
	r.emit(all)
	r.awaitProblem()
	r.awaitAcks(at(0, all))

	unblock()
	r.awaitAcks(all)
	r.finish()
	r.wantStored(all, false)
	r.wantNoDeadLetters()
}

// An outage that begins among writes makes records wait and shows in the status. It ends by itself, and costs no tries.
func testOutage[T any](t testing.TB, sink Sink[T]) {
	r := newRun(t, sink).start()
	r.emit(sink.records(0, 1)) // a lone record goes at once
	r.awaitAcks(sink.records(0, 1))
	r.emit(sink.records(1, 1000))
	r.await("some of a burst to be acked", func() bool { return len(r.acked()) > 1 })
	r.emit(sink.records(1000, 2000))
	endOutage := r.inject(sink.Outage, sink.records(2000, 3000))
	defer endOutage()
	r.emit(sink.records(2000, 3000))
	r.awaitProblem()
	r.wantAckedStored()
	r.wantNoAcksOfUnwritable()

	endOutage()
	r.awaitAcks(sink.records(0, 3000))
	r.finish()
	r.wantStored(sink.records(0, 3000), sink.Appends)
	r.wantNoDeadLetters()
}

// A record that can never be stored is one dead letter, with its value and the reason. Its neighbours are stored once.
func testRejected[T any](t testing.TB, sink Sink[T]) {
	if sink.RejectReason == "" {
		t.Skip("the sink has no RejectReason")
	}
	all := sink.records(0, 400)
	all[200].Rejected = true
	r := newRun(t, sink).start()
	r.emit(all)
	r.awaitAcks(all)
	r.finish()
	r.wantStored(slices.Concat(all[:200], all[201:]), false)

	letters := r.deadLetters()
	if len(letters) != 1 || !strings.Contains(letters[0].Error, sink.RejectReason) {
		t.Fatalf("the dead letters are %q, want one with %q", reasons(letters), sink.RejectReason)
	}
	var value T
	if err := letters[0].Decode(&value); err != nil || !reflect.DeepEqual(value, sink.Value(all[200])) {
		t.Errorf("the dead letter does not hold the rejected record: %v", err)
	}
}

// A drain waits for what the sink holds, and stores and acks all of it.
func testDrain[T any](t testing.TB, sink Sink[T]) {
	all := sink.records(0, 2000)
	block, blocked := sink.Block, at(1, all)
	if block == nil {
		block, blocked = sink.Outage, all
	}
	r := newRun(t, sink)
	unblock := r.inject(block, blocked) // so that records are certainly pending when the drain begins
	defer unblock()
	r.start()
	r.emit(all)
	r.awaitProblem()
	r.awaitEmitted(len(all))
	r.drain()
	unblock()
	if err := r.wait(); err != nil {
		t.Fatal(err)
	}
	r.awaitAcks(all)
	r.wantStored(all, false)
	r.wantNoDeadLetters()
}

// A drain that cannot finish ends at its deadline and says so. What it leaves unacked, the next run stores.
func testDrainInOutage[T any](t testing.TB, sink Sink[T]) {
	r := newRun(t, sink).start(topology.DrainTimeout(500 * time.Millisecond))
	r.emit(sink.records(0, 200))
	r.awaitAcks(sink.records(0, 200))
	endOutage := r.inject(sink.Outage, sink.records(200, 400))
	defer endOutage()
	r.emit(sink.records(200, 400))
	r.awaitEmitted(400)
	r.drain()
	if err := r.wait(); err == nil || !strings.Contains(err.Error(), "unacked") {
		t.Errorf("the drain ended with %v, want an error that says what is unacked", err)
	}
	r.awaitAcks(sink.records(0, 200))
	r.wantNoDeadLetters()

	endOutage()
	r = newRun(t, sink).start()
	r.emit(sink.records(150, 400)) // a source's saved position lags behind its acks
	r.awaitAcks(sink.records(150, 400))
	r.finish()
	r.wantStored(sink.records(0, 400), sink.Appends)
}
