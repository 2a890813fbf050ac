package tail

import (
	"context"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/topo/topo/topology"
)

// A spout emits what its follower reads. Four goroutines are involved, and the only lock on their path is the
// watcher's:
//
//   - The follower does all the I/O. It keeps polling under back-pressure, when Next is not called, so that it sees
//     each rotation and opens each file before the file can be deleted.
//   - The watcher collects the file system's events.
//   - The caller of Next takes one batch at a time from the follower.
//   - The caller of Ack sets a flag or an offset, which the follower reads at its next poll. It also calls CaughtUp,
//     which reads the partitionList that the follower has published.
type spout struct {
	follower *follower
	batches  chan batch    // closed at the end, with StopAtEnd
	spare    chan []Record // returns the memory of the two batches to the follower
	stop     chan struct{}
	start    func() // starts the follower, which must wait until it is known whether Resume is called
	running  sync.WaitGroup

	// These belong to Next.
	current batch
	taken   int
}

func newSpout(r *follower) *spout {
	s := &spout{follower: r, batches: make(chan batch), spare: make(chan []Record, 2), stop: make(chan struct{})}
	r.stop = s.stop
	s.start = sync.OnceFunc(func() { s.running.Go(s.follow) })
	return s
}

func (s *spout) follow() {
	r := s.follower
	if !r.resumed { // no state counts what is read from here on
		r.afterState = r.store.StateID != "" || slices.ContainsFunc(r.files, func(f *file) bool { return f.Start != nil })
		r.store.StateID = ""
	}
	w := &watcher{log: r.host.Logger(), wake: make(chan struct{}, 1)}
	if !r.cfg.StopAtEnd {
		w.start()
	}
	defer w.close()
	timer := time.NewTimer(0)
	defer timer.Stop()

	var (
		ready  batch
		more   bool // readNext may return records
		always = make(chan struct{})
	)
	close(always)
	for !r.stopped() {
		var send chan<- batch
		var read <-chan struct{}
		if len(ready.lines) > 0 {
			send = s.batches
		} else if more {
			read = always
		} else if r.done() {
			close(s.batches)
			return
		} else if r.awaitsEnding() {
			timer.Reset(0)
		}
		select {
		case <-s.stop:
			return
		case send <- ready:
			ready = batch{}
		case <-read:
			if ready.lines == nil {
				select {
				case ready.lines = <-s.spare:
				default:
				}
			}
			ready, more = r.readNext(ready.lines)
		case <-w.wake:
			timer.Reset(r.nextPoll(true).Sub(r.now()))
		case <-timer.C:
			scanned := r.scanned
			r.poll(w.take())
			if !r.scanned.Equal(scanned) {
				w.watch(r.folders)
			}
			more = true
			timer.Reset(r.nextPoll(false).Sub(r.now()))
		}
	}
}

// Resume makes the spout take part in checkpoints: see topology.Resumer.
func (s *spout) Resume(ctx context.Context, saved map[string]int64) (map[string]int64, error) {
	own, err := s.follower.resume(saved, topology.SavedNotes(ctx))
	if err == nil {
		s.start()
	}
	return own, err
}

// Next implements topology.Spout.
func (s *spout) Next(ctx context.Context) (Record, Receipt, error) {
	var (
		record  [1]Record
		receipt [1]Receipt
	)
	_, err := s.NextBatch(ctx, record[:], receipt[:])
	return record[0], receipt[0], err
}

// NextBatch implements topology.BatchSpout. Its records are from one chunk of a file.
func (s *spout) NextBatch(ctx context.Context, records []Record, receipts []Receipt) (int, error) {
	if s.taken == len(s.current.lines) {
		if err := s.awaitBatch(ctx); err != nil {
			return 0, err
		}
	}
	n := copy(records, s.current.lines[s.taken:])
	for i := range n {
		receipts[i] = s.current.receipt(s.taken + i)
	}
	s.taken += n
	if p := s.current.partition; p != nil && s.taken == len(s.current.lines) {
		p.emitted.Store(records[n-1].End)
	}
	return n, nil
}

// awaitBatch gives the current batch's memory back to the follower, and takes the next batch.
func (s *spout) awaitBatch(ctx context.Context) error {
	s.start()
	clear(s.current.lines)
	select {
	case s.spare <- s.current.lines[:0]:
	default:
	}
	s.current, s.taken = batch{}, 0
	var open bool
	select {
	case <-ctx.Done():
		return ctx.Err()
	case s.current, open = <-s.batches:
	}
	if !open {
		return io.EOF
	}
	return nil
}

// AckBatch implements topology.BatchSpout.
func (s *spout) AckBatch(receipts []Receipt) {
	for _, r := range receipts {
		s.Ack(r)
	}
}

// Ack implements topology.Spout.
func (s *spout) Ack(r Receipt) {
	if r.mark == nil {
		r.partition.acked.Store(r.end)
	} else {
		r.mark.acked.Store(true)
	}
}

// Close saves and unlocks the positions.
func (s *spout) Close() error {
	close(s.stop)
	s.running.Wait()
	return s.follower.close()
}
