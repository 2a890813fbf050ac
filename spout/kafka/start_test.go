package kafka

import (
	"reflect"
	"testing"
	"time"
)

func TestStartOf(t *testing.T) {
	log := logRange{first: 10, end: 48, high: 50, atTime: 20}
	at := func(offset int64, e ...epochStart) position { return position{offset, e} }
	read := func(p position, identified bool, f fault) history {
		return history{known: true, position: p, identified: identified, fault: f}
	}
	outOfRange := fault{outOfRange: true}
	cut := func(t truncation) fault { return fault{truncation: &t} }
	for name, c := range map[string]struct {
		history history
		start   Start
		want    position
		lost    int64
	}{
		"earliest":                       {history{}, Earliest, at(10), 0},
		"latest":                         {history{}, Latest, at(48), 0},
		"a time":                         {history{}, At(time.Now()), at(20), 0},
		"a re-created topic":             {history{stale: true}, Latest, at(10), 0},
		"within the log":                 {read(at(30, epochStart{1, 5}), true, fault{}), Latest, at(30, epochStart{1, 5}), 0},
		"behind retention":               {read(at(4, epochStart{1, 0}), true, outOfRange), Latest, at(10), 6},
		"past an end that may be stale":  {read(at(60), true, fault{}), Earliest, at(60), 0},
		"past the end of this topic":     {read(at(60), true, outOfRange), Earliest, at(50), 10},
		"past the end of some topic":     {read(at(60), false, outOfRange), Earliest, at(10), 0},
		"shorter, and maybe re-created":  {read(at(60), false, cut(truncation{at: 50})), Earliest, at(10), 0},
		"shorter after an election":      {read(at(60), false, cut(truncation{at: 40, elected: true})), Earliest, at(40), 20},
		"truncated ahead of the reader":  {read(at(30), true, cut(truncation{at: 40, high: 45})), Earliest, at(30), 5},
		"truncated, and then expired":    {read(at(30), true, cut(truncation{at: 7})), Earliest, at(10), 23 + 3},
		"truncated into an older leader": {read(at(40, epochStart{1, 0}, epochStart{2, 30}), true, cut(truncation{at: 25})), Earliest, at(25, epochStart{1, 0}), 15},
	} {
		if got := startOf(c.history, c.start, log); !reflect.DeepEqual(got.position, c.want) || got.lost != c.lost {
			t.Errorf("%s: got %+v, want %v with %d lost", name, got, c.want, c.lost)
		}
	}
	log.atTime = -1
	if got := startOf(history{}, At(time.Now()), log); got.offset != 48 || !got.provisional {
		t.Errorf("a time that no record has reached: got %+v", got)
	}
}

func TestSkippedOffsetsDoNotLengthenAnEpoch(t *testing.T) {
	e := epochs(nil).with(1, 0).with(noEpoch, 10)
	if offset, epoch := (position{12, e}).anchor(); offset != 10 || epoch != 1 {
		t.Errorf("the anchor is %d in epoch %d", offset, epoch)
	}
	for epoch, want := range map[int32]string{1: "1@0", 2: "1@0,2@10"} {
		if got := e.with(epoch, 12).String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAnIdlePartitionIsCommittedAgainBesideABusyOne(t *testing.T) {
	busy, idle := &lease{partition: partition{"t", 0}, next: position{offset: 9}}, &lease{partition: partition{"t", 1}}
	m := &member{leases: map[partition]*lease{busy.partition: busy, idle.partition: idle}}
	for age, want := range map[time.Duration]int{time.Second: 1, time.Hour: 2} {
		idle.committedAt = time.Now().Add(-age)
		if due := m.due(); len(due) != want {
			t.Errorf("after %v, %v are due", age, due)
		}
	}
}
