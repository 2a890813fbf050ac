package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/topo/topo/internal/dataplane/checkpoint"
	"github.com/topo/topo/internal/dataplane/engine"
)

// fit returns the content that an attempt starts from, or an error if the program must not start from the checkpoint.
// from is nil if there is no checkpoint.
func (l *leader) fit(ctx context.Context, from *checkpoint.Checkpoint) (content checkpoint.Content, err error) {
	if from == nil {
		return checkpoint.Content{StateID: l.log.StateID()}, nil
	}
	title := titleOf(from, l.store)
	if latest, _ := l.log.Latest(); latest != from { // from is a savepoint that is being adopted
		title = "the savepoint " + l.cfg.Savepoint
	}
	var dropped []string
	err = l.retryStore(ctx, func() (err error) {
		content, dropped, err = l.declared.fit(ctx, l.store, from.Content, title)
		return err
	})
	if errors.Is(err, checkpoint.ErrDamaged) {
		return content, failure{message{Reason: err.Error(), Damaged: true}}
	} else if err != nil {
		return content, err
	}
	if len(dropped) > 0 {
		l.engine.Log.Warn("the program no longer has some of the checkpoint, which is left out", "what", strings.Join(dropped, "; "))
	}
	l.noteResumed(from, dropped)
	content.StateID = l.log.StateID()
	return content, nil
}

// converting wraps read, which reads the parts of a checkpoint, so that the program's conversions are applied to the
// rows.
func (d *Declaration) converting(from checkpoint.Content, read func(checkpoint.Part) ([]byte, error),
) func(checkpoint.Part) ([]byte, error) {
	states := map[checkpoint.Part]*declaredState{}
	for _, shard := range from.Shards {
		if s := d.state(stateRef{shard.Component, shard.State}); s != nil && s.Value.Converts() && shard.Types != s.fingerprint() {
			for _, part := range shard.Parts {
				states[part] = s
			}
		}
	}
	return func(part checkpoint.Part) ([]byte, error) {
		run, err := read(part)
		s := states[part]
		if err != nil || s == nil {
			return run, err
		}
		err = engine.Protect(func() (err error) {
			run, err = s.Value.Compare().Values(run)
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", stateRef{s.Bolt, s.Name}.unrestorable(), err)
		}
		return run, nil
	}
}

// merge builds a checkpoint's content from the tasks' cuts and the previous checkpoint.
func (l *leader) merge(before *checkpoint.Checkpoint, messages []message) (checkpoint.Content, error) {
	before = cmp.Or(before, new(checkpoint.Checkpoint))
	type shardID struct {
		stateRef
		from int
	}
	chains := map[shardID][]checkpoint.Part{}
	for _, s := range before.Shards {
		chains[shardID{stateRef{s.Component, s.State}, s.From}] = s.Parts
	}
	next := checkpoint.Content{
		StateID: l.log.StateID(), Sources: map[string]map[string]checkpoint.Position{},
	}
	for _, c := range l.engine.Components { // keep the old positions: a partition that no task reads now may come back
		if positions, ok := before.Sources[c.Name]; ok && c.IsSpout() {
			next.Sources[c.Name] = maps.Clone(positions)
		}
	}

	read, types := map[stateRef]bool{}, l.declared.types()
	for _, msg := range messages {
		c := msg.Cut
		if c.Positions != nil && next.Sources[c.Component] == nil {
			next.Sources[c.Component] = map[string]checkpoint.Position{}
		}
		for partition, at := range c.Positions {
			switch id := (stateRef{c.Component, partition}); {
			case at.Next < 0:
				delete(next.Sources[c.Component], partition)
			case read[id]:
				return next, fmt.Errorf("two tasks of %s read the partition %q: give each partition to one task",
					c.Component, partition)
			default:
				read[id], next.Sources[c.Component][partition] = true, at
			}
		}
		for _, s := range c.Shards {
			if !s.Whole {
				s.Parts = slices.Concat(chains[shardID{stateRef{s.Component, s.State}, s.From}], s.Parts)
			}
			t := types[stateRef{s.Component, s.State}]
			s.Types, s.Marshalled = t.fingerprint, t.marshalled
			next.Shards = append(next.Shards, s.Shard)
		}
	}
	next.Watermarks = eventTimes(l.engine.Components, messages, next.Sources)
	slices.SortFunc(next.Shards, func(a, b checkpoint.Shard) int {
		return cmp.Or(cmp.Compare(a.Component, b.Component), cmp.Compare(a.State, b.State), cmp.Compare(a.From, b.From))
	})
	return next, nil
}
