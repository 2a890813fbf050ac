package keyed

import (
	"fmt"
	"math/bits"
	"sync"
	"time"

	"github.com/topo/topo/internal/encoding/stored"
)

const (
	// runBytes is the size at which a run takes no more rows.
	runBytes = 4 << 20
	// maxDeltas is how many snapshots of changes may follow a whole snapshot.
	maxDeltas = 64
	// sweepShare is the number of snapshots over which one scan for expired values is spread.
	sweepShare = 8
)

// Snapshot is a store's content at one moment, as runs of stored.Rows.
type Snapshot struct {
	// Whole says that the runs have the whole store. Otherwise they have the changes since the previous snapshot.
	Whole bool
	Runs  [][]byte `json:"-"` // the leader is sent the names of the written parts instead
}

var spareRuns sync.Pool // of *[]byte

// Recycle releases the runs' memory for later snapshots. The runs must not be used afterwards.
func (s Snapshot) Recycle() {
	for _, run := range s.Runs {
		spareRuns.Put(&run)
	}
}

// Snapshot implements Store. It takes a whole snapshot once the changes since the last whole snapshot are as many as
// the keys. So a restore reads at most about twice the state, and each change has a constant amortised cost.
func (t *Table[K, V]) Snapshot() (Snapshot, error) {
	t.endCall()
	t.sweep()
	changed := 0
	for _, p := range t.pages {
		for _, word := range p.dirty {
			changed += bits.OnesCount64(word)
		}
	}
	w := runWriter{Snapshot: Snapshot{Whole: t.deltas >= maxDeltas || changed > 0 && t.deltaRows+changed >= t.live}}
	if w.Whole {
		t.deltas, t.deltaRows = 0, 0
	} else if changed > 0 {
		t.deltas, t.deltaRows = t.deltas+1, t.deltaRows+changed
	}

	for first := int32(0); first < t.used; first += 64 {
		p, word, _ := t.bit(first)
		wanted := p.dirty[word]
		if w.Whole {
			wanted |= p.saved[word]
		}
		p.saved[word], p.dirty[word] = p.saved[word]|wanted, 0
		for ; wanted != 0; wanted &= wanted - 1 {
			if err := t.write(&w, first+int32(bits.TrailingZeros64(wanted))); err != nil {
				return Snapshot{}, fmt.Errorf("state %q: %w", t.spec.Name, err)
			}
		}
	}
	w.endRun()
	return w.Snapshot, nil
}

// Rewrite implements Store.
func (t *Table[K, V]) Rewrite() { t.deltas = maxDeltas }

func (t *Table[K, V]) write(w *runWriter, slot int32) (err error) {
	switch e := t.at(slot); {
	case e.written > deleted:
		var stamp int64
		if t.spec.TTL > 0 {
			stamp = e.written / int64(time.Millisecond)
		}
		w.run, err = t.rows.Append(w.nextRow(), &e.key, &e.value, stamp)
	case w.Whole:
		t.release(slot)
	default:
		w.run, err = t.rows.Append(w.nextRow(), &e.key, nil, 0)
		t.release(slot)
	}
	return err
}

// sweep deletes the expired values of the next few pages.
func (t *Table[K, V]) sweep() {
	if t.spec.TTL == 0 {
		return
	}
	var none V
	for range (len(t.pages) + sweepShare - 1) / sweepShare {
		t.sweptTo = (t.sweptTo + 1) % len(t.pages)
		first := int32(t.sweptTo * pageSize)
		for slot := first; slot < min(first+pageSize, t.used); slot++ {
			if e := t.at(slot); e.written > deleted && !t.isLive(e) {
				t.set(slot, none, deleted)
			}
		}
	}
}

// Load implements Store. A value that was stored without a time to live counts as written now.
func (t *Table[K, V]) Load(run []byte) error {
	var none V
	return t.rows.Read(run, func(key *K, value *V, stamp int64) {
		slot := t.find(*key)
		if slot < 0 && value != nil {
			slot = t.insert(*key)
		}
		switch written := stamp * int64(time.Millisecond); {
		case slot < 0:
		case value == nil:
			t.set(slot, none, deleted)
			t.release(slot)
		case written > 0:
			t.set(slot, *value, written)
		default:
			t.set(slot, *value, t.scope.Now)
		}
	})
}

// runWriter splits rows into runs.
type runWriter struct {
	Snapshot
	run  []byte
	rows int
}

// nextRow counts one more row, and returns the run to append it to.
func (w *runWriter) nextRow() []byte {
	if w.rows == 0 || len(w.run) >= runBytes {
		w.startRun()
	}
	w.rows++
	return w.run
}

func (w *runWriter) startRun() {
	w.endRun()
	if spare, ok := spareRuns.Get().(*[]byte); ok {
		w.run = *spare
	} else if len(w.Runs) > 0 {
		w.run = make([]byte, 0, runBytes+runBytes/64)
	}
	w.run = stored.StartRun(w.run)
}

func (w *runWriter) endRun() {
	if w.rows > 0 {
		stored.EndRun(w.run, w.rows)
		w.Runs, w.run, w.rows = append(w.Runs, w.run), nil, 0
	}
}
