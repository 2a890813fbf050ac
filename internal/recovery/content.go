package recovery

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/topo/topo/internal/checkpoint"
	"github.com/topo/topo/internal/engine"
)

// fit returns the part of a checkpoint that the graph has a place for, or says why the graph must not start from it.
//
// A piece may be added, and one may be removed. Both at once look like a change of name, after which the graph would
// start empty or read its input again.
func (l *leader) fit(from *checkpoint.Checkpoint) (checkpoint.Content, error) {
	if from == nil {
		return checkpoint.Content{}, nil
	}
	declared := map[piece]string{} // the shape of each
	for _, c := range l.engine.Components {
		if c.IsSpout() && !c.Replays {
			declared[piece{component: c.Name}] = ""
		}
		for _, spec := range c.States {
			declared[piece{c.Name, spec.Name}] = spec.Shape()
		}
	}
	stored := piecesOf(from.Content)
	var gone, added []piece
	for p, shape := range stored {
		switch want, ok := declared[p]; {
		case ok && want != shape:
			return checkpoint.Content{}, fmt.Errorf("checkpoint %d has %s as %s, and the program declares %s: "+
				"give the new state a new name, and the old one to topology.Forget", from.Number, p, shape, want)
		case !ok && !slices.Contains(l.cfg.Dropped, p.name()) && !slices.Contains(l.cfg.Dropped, p.component):
			gone = append(gone, p)
		}
	}
	for p := range declared {
		if _, ok := stored[p]; !ok {
			added = append(added, p)
		}
	}
	if len(gone) > 0 && len(added) > 0 {
		return checkpoint.Content{}, fmt.Errorf("checkpoint %d in %s has %s, which the program lacks, and not %s: "+
			"keep the old names, or if the old is to be lost, add the setting topology.Forget(%q)",
			from.Number, l.store, describe(gone), describe(added), gone[0].name())
	}
	if len(gone) > 0 {
		l.engine.Log.Warn("the program no longer has some of the checkpoint, which is left out", "what", describe(gone))
	}

	content := checkpoint.Content{Sources: maps.Clone(from.Sources), Watermarks: from.Watermarks}
	maps.DeleteFunc(content.Sources, func(spout string, _ map[string]checkpoint.Position) bool {
		_, ok := declared[piece{component: spout}]
		return !ok
	})
	for _, s := range from.Shards {
		if _, ok := declared[piece{s.Component, s.State}]; ok || s.State == engine.ParkedState {
			content.Shards = append(content.Shards, s)
		}
	}
	return content, nil
}

// piece is a bolt's state, or a spout's positions.
type piece struct{ component, state string }

func (p piece) name() string { return strings.TrimSuffix(p.component+"/"+p.state, "/") }

func (p piece) String() string {
	if p.state == "" {
		return fmt.Sprintf("the positions of %q", p.component)
	}
	return fmt.Sprintf("the state %q", p.name())
}

func piecesOf(c checkpoint.Content) map[piece]string {
	pieces := map[piece]string{}
	for spout := range c.Sources {
		pieces[piece{component: spout}] = ""
	}
	for _, s := range c.Shards {
		if s.State != engine.ParkedState {
			pieces[piece{s.Component, s.State}] = s.Shape
		}
	}
	return pieces
}

func describe(pieces []piece) string {
	slices.SortFunc(pieces, func(a, b piece) int { return cmp.Compare(a.name(), b.name()) })
	var words []string
	for _, p := range pieces {
		words = append(words, p.String())
	}
	return strings.Join(words, " and ")
}

// merge makes a checkpoint's content from the tasks' cuts and the checkpoint before.
func (l *leader) merge(before *checkpoint.Checkpoint, notes []note) (checkpoint.Content, error) {
	before = cmp.Or(before, new(checkpoint.Checkpoint))
	type shardID struct {
		piece
		from int
	}
	chains := map[shardID][]checkpoint.Part{}
	for _, s := range before.Shards {
		chains[shardID{piece{s.Component, s.State}, s.From}] = s.Parts
	}
	next := checkpoint.Content{Sources: map[string]map[string]checkpoint.Position{}, Watermarks: map[string]int64{}}
	for _, c := range l.engine.Components { // a partition that no task reads now may come back
		if positions, ok := before.Sources[c.Name]; ok && c.IsSpout() {
			next.Sources[c.Name] = maps.Clone(positions)
		}
	}

	read := map[piece]bool{}
	for _, n := range notes {
		c := n.Cut
		if c.Positions != nil && next.Sources[c.Component] == nil {
			next.Sources[c.Component] = map[string]checkpoint.Position{}
		}
		for partition, at := range c.Positions {
			switch id := (piece{c.Component, partition}); {
			case at.Next < 0:
				delete(next.Sources[c.Component], partition)
			case read[id]:
				return next, fmt.Errorf("two tasks of %s read the partition %q: give each partition to one task",
					c.Component, partition)
			default:
				read[id], next.Sources[c.Component][partition] = true, at
			}
		}
		if at, known := next.Watermarks[c.Component]; c.Watermark != nil && (!known || *c.Watermark > at) {
			next.Watermarks[c.Component] = *c.Watermark
		}
		for _, s := range c.Shards {
			if !s.Whole {
				s.Parts = slices.Concat(chains[shardID{piece{s.Component, s.State}, s.From}], s.Parts)
			}
			next.Shards = append(next.Shards, s.Shard)
		}
	}
	slices.SortFunc(next.Shards, func(a, b checkpoint.Shard) int {
		return cmp.Or(cmp.Compare(a.Component, b.Component), cmp.Compare(a.State, b.State), cmp.Compare(a.From, b.From))
	})
	return next, nil
}
