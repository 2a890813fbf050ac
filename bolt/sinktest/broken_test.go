package sinktest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/topology"
)

// A memoryStore is a store, and a writer whose Write is the function write.
type memoryStore struct {
	write      func(*memoryStore, []Record) error
	background sync.WaitGroup
	previous   []Record

	mu   sync.Mutex
	down bool
	ids  map[int]bool
}

// put stores records after a latency that is much shorter than the period at which the suite polls.
func (s *memoryStore) put(records []Record) error {
	time.Sleep(time.Microsecond)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down {
		return errors.New("the store is down")
	}
	for _, r := range records {
		s.ids[r.ID] = true
	}
	return nil
}

func (s *memoryStore) setDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = down
}

func (s *memoryStore) Write(_ context.Context, records []Record) error {
	return s.write(s, slices.Clone(records))
}

func (s *memoryStore) Close() error {
	s.background.Wait()
	return s.put(s.previous)
}

func (s *memoryStore) sink() Sink[Record] {
	return Sink[Record]{
		Value: func(r Record) Record { return r },
		Add: func(topo *topology.Topology, in topology.Input[Record]) {
			open := func(context.Context, topology.Task) (*memoryStore, error) { return s, nil }
			topology.AddBolt(topo, "sink", in, bolt.Batch(bolt.BatchConfig[Record]{FlushAfter: FlushAfter}, open))
		},
		Stored: func(int) []int {
			time.Sleep(time.Millisecond) // reading is slower than writing
			s.mu.Lock()
			defer s.mu.Unlock()
			return slices.Collect(maps.Keys(s.ids))
		},
		Outage: func() func() {
			s.setDown(true)
			return func() { s.setDown(false) }
		},
	}
}

// A recorder keeps the failures of a case, and does not fail the test.
type recorder struct {
	testing.TB
	failures []string
}

func (r *recorder) Errorf(format string, args ...any) {
	r.failures = append(r.failures, fmt.Sprintf(format, args...))
}

func (r *recorder) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}

// writeLater checks that the store answers, and then writes in the background, with retries.
func writeLater(delay time.Duration) func(*memoryStore, []Record) error {
	return func(s *memoryStore, records []Record) error {
		if err := s.put(nil); err != nil {
			return topology.Unavailable(err)
		}
		s.background.Go(func() {
			time.Sleep(delay)
			for try := 0; try < 200 && s.put(records) != nil; try++ {
				time.Sleep(20 * time.Millisecond)
			}
		})
		return nil
	}
}

func TestTheSuiteNamesEachMistake(t *testing.T) {
	const early, inOutage = "were acked before they were stored", "were acked while the store could not take them"
	for name, c := range map[string]struct {
		write func(*memoryStore, []Record) error
		want  map[string]string // a part of the failure, by case
	}{
		"correct": {
			func(s *memoryStore, records []Record) error { return topology.Unavailable(s.put(records)) },
			map[string]string{"ack after write": "", "outage": "", "drain": ""},
		},
		"writes just after the ack": {writeLater(0), map[string]string{"ack after write": early}},
		"writes late":               {writeLater(20 * time.Millisecond), map[string]string{"ack after write": early}},
		"one batch behind": {
			func(s *memoryStore, records []Record) error {
				err := s.put(s.previous)
				if err == nil {
					s.previous = records
				}
				return topology.Unavailable(err)
			},
			map[string]string{"ack after write": early},
		},
		"fire and forget": {
			func(s *memoryStore, records []Record) error {
				s.background.Go(func() { _ = s.put(records) })
				return nil
			},
			map[string]string{"ack after write": early, "outage": inOutage, "drain": inOutage, "drain in an outage": inOutage},
		},
		"unmarked outage": {
			(*memoryStore).put,
			map[string]string{"outage": `failed with "the store is down": return topology.Unavailable`, "drain": errorAdvice},
		},
		"permanent outage": {
			func(s *memoryStore, records []Record) error { return topology.Permanent(s.put(records)) },
			map[string]string{"drain": "became dead letters", "drain in an outage": "became dead letters"},
		},
	} {
		for caseName, want := range c.want {
			t.Run(name+"/"+caseName, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					began := time.Now()
					t.Cleanup(func() { // after the run's own, which waits for the drain
						if took := time.Since(began); took > 10*time.Second {
							t.Errorf("the case took %v on the fake clock", took)
						}
					})
					r, store := &recorder{TB: t}, &memoryStore{write: c.write, ids: map[int]bool{}}
					var running sync.WaitGroup
					running.Go(func() { cases[Record]()[caseName](r, store.sink()) })
					running.Wait()
					got := strings.Join(r.failures, "\n")
					if !strings.Contains(got, want) || want == "" && got != "" || len(got) > 300 {
						t.Errorf("the case failed with %q, want a short failure with %q", got, want)
					}
				})
			})
		}
	}
}

func TestDifference(t *testing.T) {
	var odd []int
	for id := 1; id < 24; id += 2 {
		odd = append(odd, id)
	}
	for _, c := range []struct {
		want, got []int
		text      string
	}{
		{[]int{1, 2}, []int{1, 2}, ""},
		{[]int{0, 1, 2, 3}, []int{0, 0, 3, 7, 8, 9}, "missing [1-2]; unexpected or repeated [0 7-9]"},
		{odd, nil, "missing [1 3 5 7 9 11 13 15 17 19 and 2 more]; unexpected or repeated []"},
	} {
		if text := difference(c.want, c.got); text != c.text {
			t.Errorf("got %q, want %q", text, c.text)
		}
	}
}
