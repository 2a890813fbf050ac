//go:build linux

package compare

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/topo/topo/internal/test/bench/probe"
)

// output is what the sinks must have seen for a source's values.
type output struct {
	fanOut int64
	digest func(emitted int64) int64
}

func tuplesOf(bytes int) output {
	return output{1, func(emitted int64) int64 { return emitted * int64(bytes) }}
}

func wordsOf(keys int) output {
	return output{probe.WordsPerLine, func(emitted int64) int64 {
		lines, counts := probe.Lines(keys), map[string]int{}
		for _, line := range lines {
			for word := range strings.FieldsSeq(line) {
				counts[word] += int(emitted) / len(lines)
			}
		}
		return probe.CountsDigest(maps.All(counts))
	}}
}

// pending says what a stopped subject has yet to do.
func (o output) pending(s sample, acks bool) error {
	if s.Sources > 0 || s.Emitted == 0 || s.Received < s.Emitted*o.fanOut || acks && s.Acked < s.Emitted {
		return fmt.Errorf("of %d values, %d are acked, and %d tuples have arrived", s.Emitted, s.Acked, s.Received)
	}
	return nil
}

// wrong says what is wrong with a subject that has nothing pending.
func (o output) wrong(s sample) error {
	if tuples, digest := s.Emitted*o.fanOut, o.digest(s.Emitted); s.Received != tuples || s.Digest != digest || s.Failed > 0 {
		return fmt.Errorf("%d tuples arrived, with the digest %d, and %d failed; want %d, with %d",
			s.Received, s.Digest, s.Failed, tuples, digest)
	}
	return nil
}

// finish stops the source, and checks the output.
func (r *run) finish(o output) sample {
	r.enter(probe.Checking)
	r.enter(probe.Stopping)
	patience := time.Minute
	if r.peer {
		patience = 5 * time.Second
	}
	_, err := r.await(10*time.Millisecond, patience, func(s sample) error { return o.pending(s, r.acks) })
	last := r.sample() // a reading is not atomic, so the one that saw the last tuple may lack its digest
	crossed := func(w probe.Reading) bool { return w.Received > 0 && (w.Emitted == 0 || w.Emitted < last.Emitted) }
	if err == nil && r.workers > 1 && !slices.ContainsFunc(last.each, crossed) {
		r.tb.Fatalf("no tuple left the source's worker: %+v", last.each)
	}
	// Storm batches what another worker sends for a queue, and flushes such a batch only when it is full. So a stopped
	// source leaves the last few batches' trees open. That is held against neither its run nor its rate.
	stranded := int64(4000 * r.parallelism * r.parallelism)
	strands := r.isStorm() && r.workers > 1 && errors.Is(err, errStalled)
	if strands && last.Sources == 0 && last.Emitted > 0 && last.Emitted-last.Acked <= stranded {
		r.tb.Logf("%s left trees open: %v", r.system, err)
		if last.Acked*o.fanOut <= last.Received && last.Received < last.Emitted*o.fanOut {
			return last
		}
		err = nil
	}
	r.check(cmp.Or(err, o.wrong(last)))
	return last
}

// between returns the figures for the roots that were done from one sample to another.
func between(from, to sample, fanOut int64) result {
	roots := float64(to.Received-from.Received) / float64(fanOut)
	return result{
		perSecond: roots / to.at.Sub(from.at).Seconds(), cpuNanos: float64(to.cpu-from.cpu) / roots, peakMB: to.peakMB,
	}
}

// warmAndTime returns samples from the two ends of the timed part of a run.
func (r *run) warmAndTime() (from, to sample) {
	r.awaitReceived(10*time.Millisecond, 1)
	time.Sleep(time.Duration(*scale * float64(r.warmUp)))
	from = r.enter(probe.Timing)
	time.Sleep(*timed)
	return from, r.enter(probe.Checking)
}

// flatOut measures a source that is never short of values.
func flatOut(o output) func(*run) result {
	return func(r *run) result {
		r.start()
		from, to := r.warmAndTime()
		r.awaitReceived(10*time.Millisecond, to.Received+1) // or it has stalled while it was timed
		r.finish(o)
		return between(from, to, o.fanOut)
	}
}

// atRate measures the time from when each tuple was due until it reached the last stage.
func atRate(rate int) func(*run) result {
	return func(r *run) result {
		r.start("-rate=" + strconv.Itoa(rate/r.parallelism))
		from, to := r.warmAndTime()
		figures := between(from, to, 1)
		for i, nanos := range r.finish(tuplesOf(probe.TupleBytes)).Latency {
			figures[latencies[i]] = float64(nanos) / 1e3
		}
		return figures
	}
}

// idle measures the start of a topology whose sources give one tuple each, and then what it costs to keep.
func idle(r *run) result {
	r.start("-rate=0")
	first := r.awaitReceived(time.Millisecond, 1)
	from, to := r.warmAndTime()
	r.finish(tuplesOf(probe.TupleBytes))
	return result{
		firstMillis: float64(first.at.Sub(r.began)) / 1e6, peakMB: to.peakMB,
		idlePercent: 100 * float64(to.cpu-from.cpu) / float64(to.at.Sub(from.at)),
	}
}

// throughBacklog measures a subject on so many records, after a third of them and until just before their end.
func (r *run) throughBacklog(records int64, flags ...string) (result, sample) {
	const pause = 50 * time.Millisecond
	unix.Sync() // or the kernel would write out an earlier run's data during this one
	r.start(flags...)
	r.awaitReceived(pause, 1)
	r.awaitReceived(pause, records/3)
	from, to := r.enter(probe.Timing), r.awaitReceived(pause, records*19/20)
	r.enter(probe.Checking)
	r.awaitReceived(pause, records)
	if to.Received == from.Received {
		r.tb.Fatalf("a backlog of %d records is too short to be timed: raise -scale", records)
	}
	figures := between(from, to, 1)
	figures[spanSeconds] = to.at.Sub(from.at).Seconds()
	return figures, r.sample()
}
