package sinktest

import (
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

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
	// Poison asks for a value that the sink can never store.
	Poison bool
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
	// PoisonReason is a part of the sink's error for a poison record. Leave it empty if the sink can store any value,
	// which skips that case.
	PoisonReason string
	// Appends says that the store cannot overwrite a record. The suite then accepts duplicates after an outage, when
	// the confirmation of a write may have been lost.
	Appends bool
}

// Run runs the suite's cases as parallel subtests. It calls newSink once for each, so that each has its own store.
func Run[T any](t *testing.T, newSink func(*testing.T) Sink[T]) {
	for name, test := range map[string]func(*testing.T, Sink[T]){
		"out-of-order acks": testOutOfOrderAcks[T], "outage": testOutage[T], "poison record": testPoison[T],
		"drain": testDrain[T], "drain in an outage": testDrainInOutage[T],
	} {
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

// records returns the records with IDs from first up to end. They alternate between the destinations.
func (s Sink[T]) records(first, end int) []Record {
	var all []Record
	for id := first; id < end; id++ {
		all = append(all, Record{ID: id, Destination: id % s.destinations()})
	}
	return all
}

func (s Sink[T]) destinations() int {
	if s.Block == nil {
		return 1
	}
	return 2
}

// Records behind a blocked one are stored and acked before it, and no ack goes to the wrong tuple.
func testOutOfOrderAcks[T any](t *testing.T, sink Sink[T]) {
	if sink.Block == nil {
		t.Skip("the sink has no Block")
	}
	unblock := sink.Block()
	r := start(t, sink)
	all := sink.records(1, 401)
	free := slices.DeleteFunc(slices.Clone(all), func(r Record) bool { return r.Destination == 1 })
	r.emit(all)
	r.awaitProblem()
	r.awaitAcks(free)

	unblock()
	r.awaitAcks(all)
	r.finish()
	r.wantStored(all, false)
	r.wantNoDeadLetters()
}

// An outage that begins among writes makes records wait and shows in the status. It ends by itself, and costs no tries.
func testOutage[T any](t *testing.T, sink Sink[T]) {
	r := start(t, sink)
	r.emit(sink.records(0, 1)) // a lone record goes at once
	r.awaitAcks(sink.records(0, 1))
	r.emit(sink.records(1, 1000))
	r.await("some of a burst to be acked", func() bool { return len(r.acked()) > 1 })
	r.emit(sink.records(1000, 2000))
	endOutage := sink.Outage()
	r.emit(sink.records(2000, 3000))
	r.awaitProblem()
	r.wantAckedStored()
	if last := slices.Max(r.acked()); last >= 2000 {
		t.Errorf("record %d was acked during the outage", last)
	}

	endOutage()
	r.awaitAcks(sink.records(0, 3000))
	r.finish()
	r.wantStored(sink.records(0, 3000), sink.Appends)
	r.wantNoDeadLetters()
}

// A record that can never be stored is one dead letter, with its value and the reason. Its neighbours are stored once.
func testPoison[T any](t *testing.T, sink Sink[T]) {
	if sink.PoisonReason == "" {
		t.Skip("the sink has no PoisonReason")
	}
	all := sink.records(0, 400)
	all[200].Poison = true
	r := start(t, sink)
	r.emit(all)
	r.awaitAcks(all)
	r.finish()
	r.wantStored(slices.Concat(all[:200], all[201:]), false)

	letters := r.deadLetters()
	if len(letters) != 1 || !strings.Contains(letters[0].Error, sink.PoisonReason) {
		t.Fatalf("the dead letters are %q, want one with %q", reasons(letters), sink.PoisonReason)
	}
	var value T
	if err := letters[0].Decode(&value); err != nil || !reflect.DeepEqual(value, sink.Value(all[200])) {
		t.Errorf("the dead letter does not hold the poison record: %v", err)
	}
}

// A drain waits for what the sink holds, and stores and acks all of it.
func testDrain[T any](t *testing.T, sink Sink[T]) {
	block := sink.Block
	if block == nil {
		block = sink.Outage
	}
	unblock := block() // so that records are certainly pending when the drain begins
	r := start(t, sink)
	all := sink.records(0, 2000)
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
func testDrainInOutage[T any](t *testing.T, sink Sink[T]) {
	r := start(t, sink, topology.DrainTimeout(500*time.Millisecond))
	r.emit(sink.records(0, 200))
	r.awaitAcks(sink.records(0, 200))
	endOutage := sink.Outage()
	r.emit(sink.records(200, 400))
	r.awaitEmitted(400)
	r.drain()
	if err := r.wait(); err == nil || !strings.Contains(err.Error(), "unacked") {
		t.Errorf("the drain ended with %v, want an error that says what is unacked", err)
	}
	r.awaitAcks(sink.records(0, 200))
	r.wantNoDeadLetters()

	endOutage()
	r = start(t, sink)
	r.emit(sink.records(150, 400)) // a source's saved position lags behind its acks
	r.awaitAcks(sink.records(150, 400))
	r.finish()
	r.wantStored(sink.records(0, 400), sink.Appends)
}

// wantStored checks that each destination holds its records and no others: once each, unless repeats are allowed.
func (r *run[T]) wantStored(all []Record, repeats bool) {
	r.t.Helper()
	want := make([][]int, r.sink.destinations())
	for _, record := range all {
		want[record.Destination] = append(want[record.Destination], record.ID)
	}
	for destination := range want {
		got := slices.Sorted(slices.Values(r.sink.Stored(destination)))
		if repeats {
			got = slices.Compact(got)
		}
		if diff := cmp.Diff(want[destination], got); diff != "" {
			r.t.Errorf("destination %d (-want +got):\n%s", destination, diff)
		}
	}
}

// wantAckedStored checks that nothing has been acked ahead of its write.
func (r *run[T]) wantAckedStored() {
	r.t.Helper()
	missing := r.acked()
	for destination := range r.sink.destinations() {
		stored := r.sink.Stored(destination)
		missing = slices.DeleteFunc(missing, func(id int) bool { return slices.Contains(stored, id) })
	}
	if len(missing) > 0 {
		r.t.Errorf("acked but not stored: %v", missing)
	}
}

func (r *run[T]) deadLetters() (all []topology.DeadLetter) {
	r.t.Helper()
	for letter, err := range topology.ReadDeadLetters(filepath.Join(r.dir, topologyName)) {
		if err != nil {
			r.t.Fatal(err)
		}
		all = append(all, letter)
	}
	return all
}

func (r *run[T]) wantNoDeadLetters() {
	r.t.Helper()
	if letters := r.deadLetters(); len(letters) > 0 {
		r.t.Errorf("%d dead letters, the first for: %s", len(letters), letters[0].Error)
	}
}

func reasons(letters []topology.DeadLetter) (all []string) {
	for _, letter := range letters {
		all = append(all, letter.Error)
	}
	return all
}
