package logs

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/topo/topo/logs/internal/audit"
	"github.com/topo/topo/logs/internal/sink"
	"github.com/topo/topo/topology"
)

// readStores gives the auditor the dead letters, and then what each sink holds.
func (run *auditRun) readStores(ctx context.Context) error {
	deadLetters := slices.Clone(run.DeadLetters)
	if topic := run.config.DeadLetters; topic != nil {
		deadLetters = append(deadLetters, topic.lettersIfReachable(ctx))
	}
	for _, letters := range deadLetters {
		if err := run.readDeadLetters(letters); err != nil {
			return err
		}
	}
	for _, store := range run.stores {
		err := store.sink.spec.Output.Audit(ctx, &store.AuditTarget)
		if err == nil {
			err = store.findSurplus(ctx)
		}
		if err != nil {
			return fmt.Errorf("the sink %q: %w", store.sink.Name(), err)
		}
		if len(store.Closed) > 0 {
			run.sinkProblems = append(run.sinkProblems,
				fmt.Errorf("the sink %q has closed indices, whose records count as unknown: %s", store.sink.Name(), abridged(store.Closed)))
		}
	}
	return nil
}

// lettersIfReachable is like Letters, but does not wait for a topic that cannot be read. The topic may not exist until
// there is a dead letter.
func (d *DeadLetterTopic) lettersIfReachable(ctx context.Context) iter.Seq2[topology.DeadLetter, error] {
	checking, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	if err := d.CheckReplay(checking); err != nil {
		return func(yield func(topology.DeadLetter, error) bool) { yield(topology.DeadLetter{}, err) }
	}
	return d.Letters(ctx, false, slog.New(slog.DiscardHandler))
}

func (run *auditRun) readDeadLetters(letters iter.Seq2[topology.DeadLetter, error]) error {
	for l, err := range letters {
		if err != nil {
			run.deadLetterProblems = append(run.deadLetterProblems, fmt.Errorf("a record that is not stored may be a dead letter: %w", err))
			continue
		}
		var r Record
		if l.Decode(&r) != nil || r.ID == "" {
			continue // a bolt of the user's own takes another type
		}
		run.Progress.Found.Add(1)
		for _, store := range run.stores {
			if !store.wouldHaveGot(l.Component, r.System) {
				continue
			}
			if err := run.auditor.Found(audit.Find{ID: r.ID, Time: r.Time, Sink: store.index, DeadLetter: true}); err != nil {
				return err
			}
		}
	}
	return nil
}

// An auditedStore takes the records that one sink holds.
//
// Sources that read one topic give its records the same ids. So each such source has an auditedStore of its own, which
// leaves out the records that are known to come from the other sources.
type auditedStore struct {
	sink.AuditTarget
	run   *auditRun
	index int
	sink  *Sink

	sameTopic []*Source // the sink's other sources that read the same topic
	hasStray  atomic.Bool
	surplus   map[uint64]audit.Surplus // by the origin of the known file
}

func newAuditedStore(run *auditRun, index int, dst *Sink, source *Source, sameTopic []*Source) *auditedStore {
	s := &auditedStore{run: run, index: index, sink: dst, sameTopic: sameTopic}
	s.AuditTarget = sink.AuditTarget{From: run.From, To: run.To, Began: run.began, Add: s.found}
	for _, other := range sameTopic {
		if system := other.spec.OnlySystem(); system != "" && system != source.spec.OnlySystem() {
			s.ExcludedSystems = append(s.ExcludedSystems, system)
		}
	}
	return s
}

// wouldHaveGot reports whether a record that is a dead letter of the component was on its way to the store.
func (s *auditedStore) wouldHaveGot(component, system string) bool {
	stage, _, _ := strings.Cut(component, ".")
	if sink, err := s.run.config.Sink(stage); err == nil && stage != "" {
		return sink == s.sink && !slices.Contains(s.ExcludedSystems, system)
	}
	source, err := s.run.config.Source(stage)
	return err != nil || slices.Contains(s.sink.from, source) && !slices.Contains(s.sameTopic, source)
}

func (s *auditedStore) found(id string, t time.Time, expiring bool) error {
	s.run.Progress.Found.Add(1)
	if !s.hasStray.Load() && s.run.mayBeSurplus(id) {
		s.hasStray.Store(true)
	}
	return s.run.auditor.Found(audit.Find{ID: id, Time: t, Sink: s.index, Expiring: expiring})
}
