// Package sinktest is the conformance suite that every sink must pass, against its real store.
//
// The promise under test is one: a tuple is acked only once its record is in the store or in the dead letters, and
// then it is there once. The suite runs real topologies, and compares the spout's acks with what the store holds.
//
// To add a sink, describe it as a [Sink] in a test file of this package and call [Run].
package sinktest

import (
	"errors"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/topo/topo/topology"
)

// Flush is the batching period to give a sink. It never ends within a test, so nothing may depend on it.
const Flush = time.Hour

// A Record is what the suite has a sink store.
type Record struct {
	ID int
	// Destination is 0 or 1, for two tables, indices or topics.
	Destination int
	// Poison asks for a value that the sink can never store.
	Poison bool
}

// A Sink is a sink of Ts with a store that starts empty. Its functions fail the test themselves.
type Sink[T any] struct {
	// Value makes a record's tuple.
	Value func(Record) T
	// Add adds the sink's bolt. It may be called for several topologies, one after another.
	Add func(t *topology.Topology, in topology.Input[T])
	// Stored returns the id of each copy of each record at a destination. It works during an outage too.
	Stored func(destination int) []int
	// Block makes destination 1, which has not been used yet, refuse writes until the result is called.
	Block func() (unblock func())
	// Cut puts the whole store out of the sink's reach until the result is called.
	Cut func() (mend func())
	// PoisonReason is part of the error for a poison record.
	PoisonReason string
	// Appends says that the store cannot overwrite, so that a write whose confirmation is lost may be there twice.
	Appends bool
}

// Run runs the suite. Its cases run in parallel, each on a Sink of its own.
func Run[T any](t *testing.T, newSink func(*testing.T) Sink[T]) {
	for name, test := range map[string]func(*testing.T, Sink[T]){
		"out-of-order acks": testOutOfOrderAcks[T], "outage": testOutage[T], "poison record": testPoison[T],
		"drain": testDrain[T], "drain in an outage": testDrainInOutage[T],
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newSink(t))
		})
	}
}

// records returns those with ids from first up to end. The even ones are for destination 0.
func records(first, end int) []Record {
	var all []Record
	for id := first; id < end; id++ {
		all = append(all, Record{ID: id, Destination: id % 2})
	}
	return all
}

// Records behind a blocked one are stored and acked before it, and no ack goes to the wrong tuple.
func testOutOfOrderAcks[T any](t *testing.T, sink Sink[T]) {
	unblock := sink.Block()
	r := start(t, sink)
	all := records(1, 401)
	free := slices.DeleteFunc(slices.Clone(all), func(r Record) bool { return r.Destination == 1 })
	r.emit(all)
	r.awaitProblem()
	r.awaitAcks(free)

	unblock()
	r.awaitAcks(all)
	r.finish()
	r.wantStored(all, false)
	r.wantNoLetters()
}

// An outage that begins among writes makes records wait and shows in the status. It ends by itself, and costs no tries.
func testOutage[T any](t *testing.T, sink Sink[T]) {
	r := start(t, sink)
	r.emit(records(0, 1)) // a lone record goes at once
	r.awaitAcks(records(0, 1))
	r.emit(records(1, 1000))
	r.await("some of a burst to be acked", func() bool { return len(r.acked()) > 1 })
	r.emit(records(1000, 2000))
	mend := sink.Cut()
	r.emit(records(2000, 3000))
	r.awaitProblem()
	r.wantAckedStored()
	if last := slices.Max(r.acked()); last >= 2000 {
		t.Errorf("record %d was acked during the outage", last)
	}

	mend()
	r.awaitAcks(records(0, 3000))
	r.finish()
	r.wantStored(records(0, 3000), sink.Appends)
	r.wantNoLetters()
}

// A record that can never be stored is one dead letter, with its value and the reason. Its neighbours are stored once.
func testPoison[T any](t *testing.T, sink Sink[T]) {
	all := records(0, 400)
	all[200].Poison = true
	r := start(t, sink)
	r.emit(all)
	r.awaitAcks(all)
	r.finish()
	r.wantStored(slices.Concat(all[:200], all[201:]), false)

	letters := r.letters()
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
	unblock := sink.Block() // so that records are certainly pending when the drain begins
	r := start(t, sink)
	all := records(0, 2000)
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
	r.wantNoLetters()
}

// A drain that cannot finish ends at its deadline and says so. What it leaves unacked, the next run stores.
func testDrainInOutage[T any](t *testing.T, sink Sink[T]) {
	r := start(t, sink, topology.DrainTimeout(500*time.Millisecond))
	r.emit(records(0, 200))
	r.awaitAcks(records(0, 200))
	mend := sink.Cut()
	r.emit(records(200, 400))
	r.awaitEmitted(400)
	r.drain()
	if err := r.wait(); err == nil || !strings.Contains(err.Error(), "unacked") {
		t.Errorf("the drain ended with %v, want an error that says what is unacked", err)
	}
	r.awaitAcks(records(0, 200))
	r.wantNoLetters()

	mend()
	r = start(t, sink)
	r.emit(records(150, 400)) // a source's saved position lags behind its acks
	r.awaitAcks(records(150, 400))
	r.finish()
	r.wantStored(records(0, 400), sink.Appends)
}

// wantStored checks that each destination holds its records and no others: once each, unless repeats are allowed.
func (r *run[T]) wantStored(all []Record, repeats bool) {
	r.t.Helper()
	var want [2][]int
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
	missing := map[int]bool{}
	for _, id := range r.acked() {
		missing[id] = true
	}
	for _, id := range slices.Concat(r.sink.Stored(0), r.sink.Stored(1)) {
		delete(missing, id)
	}
	if len(missing) > 0 {
		r.t.Errorf("acked but not stored: %v", slices.Sorted(maps.Keys(missing)))
	}
}

func (r *run[T]) letters() (all []topology.DeadLetter) {
	r.t.Helper()
	var errs error
	for letter, err := range topology.ReadDeadLetters(filepath.Join(r.dir, topologyName)) {
		all, errs = append(all, letter), errors.Join(errs, err)
	}
	if errs != nil {
		r.t.Fatal(errs)
	}
	return all
}

func (r *run[T]) wantNoLetters() {
	r.t.Helper()
	if letters := r.letters(); len(letters) > 0 {
		r.t.Errorf("%d dead letters, the first for: %s", len(letters), letters[0].Error)
	}
}

func reasons(letters []topology.DeadLetter) (all []string) {
	for _, letter := range letters {
		all = append(all, letter.Error)
	}
	return all
}
