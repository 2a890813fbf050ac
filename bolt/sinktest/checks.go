package sinktest

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/topo/topo/topology"
)

const (
	ackAdvice   = "Write must return nil only after the store has confirmed the write"
	errorAdvice = "return topology.Unavailable while the store is down, and topology.Permanent only for a record that it rejects"
)

// wantStored checks that each destination holds its records and no others: once each, unless repeats are allowed.
func (r *run[T]) wantStored(all []Record, repeats bool) {
	r.t.Helper()
	for destination := range r.sink.destinations() {
		got := slices.Sorted(slices.Values(r.sink.Stored(destination)))
		if repeats {
			got = slices.Compact(got)
		}
		if diff := difference(idsOf(at(destination, all)), got); diff != "" {
			r.t.Errorf("destination %d has the wrong records: %s", destination, diff)
		}
	}
}

// wantAckedStored checks that nothing has been acked ahead of its write.
func (r *run[T]) wantAckedStored() {
	r.t.Helper()
	missing := r.acked()
	for destination := range r.sink.destinations() {
		missing = without(missing, r.sink.Stored(destination))
	}
	if len(missing) > 0 {
		r.wantNoDeadLetters() // the spout gets an ack for a dead letter too
		r.t.Fatalf("records %s were acked before they were stored: %s", ranges(missing), ackAdvice)
	}
}

func (r *run[T]) wantNoAcksOfUnwritable() {
	r.t.Helper()
	if len(r.unwritable) == 0 {
		return
	}
	ids := idsOf(r.unwritable)
	if acked := without(ids, without(ids, r.acked())); len(acked) > 0 {
		r.wantNoDeadLetters() // the spout gets an ack for a dead letter too
		r.t.Fatalf("records %s were acked while the store could not take them: %s", ranges(acked), ackAdvice)
	}
}

// wantNoFailures checks that no tuple has failed, because none of the suite's faults may use up a try.
func (r *run[T]) wantNoFailures() {
	r.t.Helper()
	for _, task := range slices.Backward(r.topo.Status()) { // the sink has the cause, and comes after the spout
		if task.GetFailed()+task.GetReplayed() > 0 {
			r.t.Fatalf("tuples failed with %q: %s", task.GetLastError(), errorAdvice)
		}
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
		r.t.Fatalf("storable records became dead letters, the first with %q: %s", letters[0].Error, errorAdvice)
	}
}

func reasons(letters []topology.DeadLetter) (all []string) {
	for _, letter := range letters {
		all = append(all, letter.Error)
	}
	return all
}

func idsOf(records []Record) (ids []int) {
	for _, record := range records {
		ids = append(ids, record.ID)
	}
	return ids
}

// difference describes how got differs from want, or returns "" if they are equal. Both are sorted.
func difference(want, got []int) string {
	if slices.Equal(want, got) {
		return ""
	}
	return fmt.Sprintf("missing %s; unexpected or repeated %s", ranges(without(want, got)), ranges(without(got, want)))
}

// without returns ids, less one copy for each element of remove.
func without(ids, remove []int) []int {
	copies := map[int]int{}
	for _, id := range remove {
		copies[id]++
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id int) bool {
		copies[id]--
		return copies[id] >= 0
	})
}

// ranges formats sorted ids like "[3 7-9]". It abridges a long list.
func ranges(ids []int) string {
	var parts []string
	for len(ids) > 0 && len(parts) < 10 {
		n, part := 1, strconv.Itoa(ids[0])
		for ; n < len(ids) && ids[n] == ids[0]+n; n++ {
			part = fmt.Sprintf("%d-%d", ids[0], ids[n])
		}
		parts, ids = append(parts, part), ids[n:]
	}
	if len(ids) > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", len(ids)))
	}
	return "[" + strings.Join(parts, " ") + "]"
}
