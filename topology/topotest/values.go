package topotest

import (
	"fmt"
	"math/big"
	"reflect"
	"strings"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/dataplane/engine"
)

// A streamChecker checks that the values of one stream survive encoding, and that nobody changes them after the emit.
//
// The subscribers get a copy that has been through the codec, as they would in another worker. A value's sender and its
// receivers thus share no memory, so the checker can tell which side changed the value, and they do not race.
type streamChecker struct {
	stream  *engine.Stream
	outputs []func(any)

	// The Tester's mutex guards these fields.
	emitted  []emission
	checked  int    // how many of emitted have had their first check
	mistake  string // only the first, because one bug would repeat for each value
	reported bool
}

// An emission has three copies of one value: the sender's, the receivers', and an untouched original.
type emission struct{ sent, received, original any }

func (tt *Tester) watch(s *engine.Stream) *streamChecker {
	w := &streamChecker{stream: s}
	s.Watch(func(v any) any {
		e, mistake := w.copy(v)
		tt.mu.Lock()
		defer tt.mu.Unlock()
		if mistake == "" {
			w.emitted = append(w.emitted, e)
			return e.received
		}
		if w.mistake == "" {
			w.mistake = mistake
		}
		return v
	}, func(v any) {
		for _, add := range w.outputs {
			add(v)
		}
	})
	return w
}

// copy makes the copies of a value, or says why the value cannot be sent to another worker.
func (w *streamChecker) copy(v any) (e emission, mistake string) {
	e.sent = v
	for _, to := range []*any{&e.received, &e.original} {
		var err error
		if *to, err = w.stream.Copy(v); err != nil {
			return e, fmt.Sprintf("a value of %q cannot travel to another worker: %v", nameOf(w.stream), err)
		}
	}
	if diff := difference(v, e.original); diff != "" {
		return e, fmt.Sprintf("a value of %q would arrive changed in another worker: fix its marshaller or, if the "+
			"difference does not matter, give its type an Equal method (-emitted +arrived):\n%s", nameOf(w.stream), diff)
	}
	return e, ""
}

// checkValues reports each stream's first mistake. It must be called when the work has settled. To keep a test linear
// in the number of values, each value is checked only twice: when it first settles, and at the end of the test, where
// all is true.
func (tt *Tester) checkValues(all bool) {
	tt.t.Helper()
	tt.mu.Lock()
	defer tt.mu.Unlock()
	for _, w := range tt.streams {
		if all {
			w.checked = 0
		}
		for ; w.mistake == "" && w.checked < len(w.emitted); w.checked++ {
			w.mistake = tt.changeOf(w.stream, w.emitted[w.checked])
		}
		if w.mistake != "" && !w.reported {
			w.reported = true
			tt.t.Errorf("topotest: %s", w.mistake)
		}
	}
}

func (tt *Tester) changeOf(s *engine.Stream, e emission) string {
	const advice = "An emitted value is shared, and kept for replay: copy it to change it (-emitted +now):"
	if diff := difference(e.original, e.sent); diff != "" {
		return fmt.Sprintf("%q has changed a value after emitting it. %s\n%s", s.Owner.Name, advice, diff)
	}
	diff := difference(e.original, e.received)
	if diff == "" {
		return ""
	}
	var readers []string
	for _, c := range tt.declared.Components {
		for _, in := range c.Inputs {
			if in.From == s {
				readers = append(readers, fmt.Sprintf("%q", c.Name))
			}
		}
	}
	return fmt.Sprintf("%s has changed a value that it got from %q. %s\n%s",
		strings.Join(readers, " or "), nameOf(s), advice, diff)
}

// likeness compares all fields, including unexported ones. It compares times by their instants, big numbers by their
// values, and any other type that has an Equal method by that method.
var likeness = cmp.Options{
	cmp.Exporter(func(reflect.Type) bool { return true }), cmp.Comparer(proto.Equal),
	cmpopts.EquateNaNs(), cmpopts.EquateEmpty(),
	cmp.Comparer(func(a, b big.Rat) bool { return a.Cmp(&b) == 0 }),
	cmp.Comparer(func(a, b big.Float) bool { return a.Cmp(&b) == 0 }),
}

func difference(a, b any) string {
	if reflect.DeepEqual(a, b) { // far quicker than cmp.Diff
		return ""
	}
	return cmp.Diff(a, b, likeness)
}
