package recovery

// This file decides whether a program may start from a checkpoint. State may be added, and a field may be added or
// removed. Whatever else would lose data is refused, unless the program converts that data or asks to forget it.

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/topo/topo/internal/dataplane/checkpoint"
	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/dataplane/keyed"
	"github.com/topo/topo/internal/encoding/stored"
	"github.com/topo/topo/internal/storage/objects"
)

// windowTimers ends the name of a window's timers, which is otherwise that of its state.
const windowTimers = ".ends"

// A fitting compares one checkpoint with one program.
type fitting struct {
	*Declaration
	store  objects.Store
	from   checkpoint.Content
	shards map[piece][]checkpoint.Shard // of from

	kept    checkpoint.Content
	dropped []string // what the program may leave out, in words

	faults      []string // what it may not
	convertible bool     // a conversion would fix some fault
	replaced    bool     // some fault is a type that marshals itself, and has been replaced
	toForget    []string // the names that would let the program start
	toRename    []string // the states that must also get a new name for that
}

// fit returns the part of a checkpoint that the program has a place for, and says in words what that leaves out. If the
// program must not start from it, the error is a checkpoint.Refusal that names every fault and calls it by the title.
//
// It reads only the rows of states that are gone, or whose types have changed.
func (d *Declaration) fit(ctx context.Context, store objects.Store, from checkpoint.Content, title string) (
	kept checkpoint.Content, dropped []string, err error,
) {
	shards := map[piece][]checkpoint.Shard{}
	for _, s := range from.Shards {
		p := piece{s.Component, s.State}
		shards[p] = append(shards[p], s)
	}
	f := &fitting{Declaration: d, store: store, from: from, shards: shards, kept: checkpoint.Content{Watermarks: from.Watermarks}}
	f.fitSources()
	for _, p := range slices.SortedFunc(maps.Keys(shards), piece.compare) {
		if err := f.fitState(ctx, p, shards[p]); err != nil {
			return kept, nil, err
		}
	}
	if len(f.faults) > 0 {
		return kept, nil, checkpoint.Refusal{Err: errors.New(f.refusal(title))}
	}
	return f.kept, f.dropped, nil
}

// fitSources lets a spout go, unless another has come: after a change of name it would read its input again.
func (f *fitting) fitSources() {
	var added []piece
	for _, spout := range f.Spouts {
		if _, known := f.from.Sources[spout]; !known {
			added = append(added, piece{component: spout})
		}
	}
	f.kept.Sources = maps.Clone(f.from.Sources)
	for _, spout := range slices.Sorted(maps.Keys(f.from.Sources)) {
		if slices.Contains(f.Spouts, spout) {
			continue
		}
		delete(f.kept.Sources, spout)
		if p := (piece{component: spout}); len(added) == 0 || f.forgets(p) {
			f.dropped = append(f.dropped, p.String())
		} else {
			f.refuseGone(p, added)
		}
	}
}

func (f *fitting) fitState(ctx context.Context, p piece, shards []checkpoint.Shard) error {
	declared := f.state(p)
	switch {
	case p.state == engine.ParkedState && len(f.States) > 0 && slices.Contains(f.Bolts, p.component):
		f.kept.Shards = append(f.kept.Shards, shards...)
		return nil
	case declared != nil && declared.Shape == shards[0].Shape:
		f.kept.Shards = append(f.kept.Shards, shards...)
		return f.fitTypes(ctx, p, declared, shards)
	}

	used, err := f.hasKeys(ctx, p, shards)
	switch {
	case err != nil || !used:
	case declared != nil:
		f.refuseChanged(p, fmt.Sprintf("it has %s as %s, and the program declares %s", p, shards[0].Shape, declared.Shape))
	case f.forgets(p):
		f.dropped = append(f.dropped, p.String())
	default:
		f.refuseGone(p, f.addedStates())
	}
	return err
}

// hasKeys goes through each shard's parts from the newest, up to the first key that no later part has deleted.
func (f *fitting) hasKeys(ctx context.Context, p piece, shards []checkpoint.Shard) (found bool, err error) {
	for _, shard := range shards {
		if p.state == engine.ParkedState && len(shard.Parts) > 0 { // its parts hold inputs, and never delete one
			return true, nil
		}
		deleted := map[string]bool{}
		for _, part := range slices.Backward(shard.Parts) {
			err := f.read(ctx, p, part, func(run []byte) error {
				return stored.EachKey(run, func(key []byte, deletes bool) {
					if deletes {
						deleted[string(key)] = true
					} else if !deleted[string(key)] {
						found = true
					}
				})
			})
			if found || err != nil {
				return found, err
			}
		}
	}
	return false, nil
}

// read gives a part's rows to a function, which may call the program's own code. Its failure is a refusal.
func (f *fitting) read(ctx context.Context, p piece, part checkpoint.Part, take func(run []byte) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	run, err := part.Read(ctx, f.store)
	if err != nil {
		return err
	}
	if err := engine.Protect(func() error { return take(run) }); err != nil {
		return checkpoint.Refusal{Err: fmt.Errorf("%s: %w", p.unrestorable(), err)}
	}
	return nil
}

// fitTypes compares a state's rows with the types that are to read them.
func (f *fitting) fitTypes(ctx context.Context, p piece, declared *declaredState, shards []checkpoint.Shard) error {
	keys, values, fingerprint := declared.Key.Compare(), declared.Value.Compare(), declared.fingerprint()
	for _, shard := range shards {
		if shard.Types == fingerprint {
			continue
		}
		for _, part := range shard.Parts {
			err := f.read(ctx, p, part, func(run []byte) error {
				if _, err := values.Values(run); err != nil {
					return err
				}
				return keys.Keys(run)
			})
			if err != nil {
				return err
			}
		}
	}
	for _, misfit := range keys.Differences().Misfits {
		f.refuseChanged(p, p.unrestorable()+": among its keys, "+misfit)
	}
	found := values.Differences()
	for _, misfit := range found.Misfits {
		f.refuseChanged(p, p.unrestorable()+": "+misfit)
		f.convertible = true
	}
	f.fitFields(p, found)
	return f.fitMarshalled(ctx, p, declared, shards)
}

// fitMarshalled refuses to have one type read the bytes that another has marshalled.
func (f *fitting) fitMarshalled(ctx context.Context, p piece, declared *declaredState, shards []checkpoint.Shard) error {
	earlier := shards[0].Marshalled
	misfits := append(declared.Key.Replaced(rootKey, earlier), declared.Value.Replaced(rootValue, earlier)...)
	if len(misfits) == 0 {
		return nil
	}
	used, err := f.hasKeys(ctx, p, shards)
	if used {
		for _, misfit := range misfits {
			f.refuseChanged(p, p.unrestorable()+": "+misfit)
		}
		f.replaced = true
	}
	return err
}

// fitFields lets fields go, unless others have come anywhere in the value: that is how a rename or a move looks.
func (f *fitting) fitFields(p piece, found stored.Differences) {
	var lost []string
	for _, field := range slices.Sorted(maps.Keys(found.Removed)) {
		path, name := found.Removed[field], p.name()+"/"+field
		if len(found.Added) == 0 || slices.Contains(f.Forget, name) {
			f.dropped = append(f.dropped, fmt.Sprintf("the field %q of %s", path, p))
		} else {
			lost, f.toForget = append(lost, path), append(f.toForget, name)
		}
	}
	if len(lost) > 0 {
		f.convertible = true
		f.faults = append(f.faults, fmt.Sprintf("%s: its values lose %s and gain %s, as if a field were renamed or moved",
			p.unrestorable(), quote(lost), quote(slices.Sorted(maps.Values(found.Added)))))
	}
}

// addedStates returns the program's states that the checkpoint lacks.
func (f *fitting) addedStates() (added []piece) {
	for _, s := range f.States {
		if p := (piece{s.Bolt, s.Name}); f.shapeOf(p) == "" {
			added = append(added, p)
		}
	}
	return added
}

// shapeOf returns the shape in which the checkpoint has a state, or "" if it has no such state.
func (f *fitting) shapeOf(p piece) string {
	if shards := f.shards[p]; len(shards) > 0 {
		return shards[0].Shape
	}
	return ""
}

// forgetName returns the name by which p is best forgotten. For a window's timers, that is the name of its state.
func (f *fitting) forgetName(p piece) string {
	window := piece{p.component, strings.TrimSuffix(p.state, windowTimers)}
	if f.shapeOf(window) != "" && !strings.HasPrefix(f.shapeOf(p), string(keyed.Values)) {
		return window.name()
	}
	return p.name()
}

func (f *fitting) forgets(p piece) bool {
	return slices.ContainsFunc(f.Forget, func(name string) bool {
		return name == p.component || name == p.name() || name == f.forgetName(p)
	})
}

func (f *fitting) refuseGone(p piece, added []piece) {
	fault := fmt.Sprintf("it has %s, which the program lacks", p)
	if len(added) > 0 {
		var words []string
		for _, other := range added {
			words = append(words, other.String())
		}
		fault += ", and not " + strings.Join(words, " or ")
	}
	f.faults, f.toForget = append(f.faults, fault), append(f.toForget, f.forgetName(p))
}

// refuseChanged records a fault in a state that the program still has, and advises renaming that state. Forget alone
// never empties such a state, or a name left in Forget could one day hide a mistake.
func (f *fitting) refuseChanged(p piece, fault string) {
	f.faults = append(f.faults, fault)
	f.toRename, f.toForget = append(f.toRename, f.forgetName(p)), append(f.toForget, f.forgetName(p))
}

func (f *fitting) refusal(title string) string {
	var b strings.Builder
	fmt.Fprintf(&b, "the program would lose data from %s:\n", title)
	for _, fault := range f.faults {
		fmt.Fprintf(&b, "  - %s\n", fault)
	}
	b.WriteString("To keep the data, use the names and types that were stored")
	if f.convertible {
		b.WriteString(", or add the setting topology.Convert(func(OLD) NEW {…}), where NEW is the value's type, " +
			"or the changed type within it, and OLD has exactly the fields and types that were stored there")
	}
	if f.replaced {
		b.WriteString(". To replace a type that marshals itself, put the new one in a field of a new name, " +
			"and fill that with topology.Convert")
	}
	b.WriteString(".\nTo do without it, ")
	if len(f.toRename) > 0 {
		fmt.Fprintf(&b, "give a new name to %s (for a window, to its bolt), and ", quote(f.toRename))
	}
	fmt.Fprintf(&b, "add the setting topology.Forget(%s)", quote(f.toForget))
	return b.String()
}

// quote lists names as Go does, each once.
func quote(names []string) string {
	var quoted []string
	for _, name := range names {
		if q := strconv.Quote(name); !slices.Contains(quoted, q) {
			quoted = append(quoted, q)
		}
	}
	return strings.Join(quoted, ", ")
}

// piece is a bolt's state, or a spout's positions.
type piece struct{ component, state string }

func (p piece) name() string { return strings.TrimSuffix(p.component+"/"+p.state, "/") }

func (p piece) compare(other piece) int { return strings.Compare(p.name(), other.name()) }

func (p piece) String() string {
	switch p.state {
	case "":
		return fmt.Sprintf("the positions of %q", p.component)
	case engine.ParkedState:
		return fmt.Sprintf("the inputs that await a retry in %q", p.component)
	}
	return fmt.Sprintf("the state %q", p.name())
}

func (p piece) unrestorable() string {
	return fmt.Sprintf("state %q of %s cannot be restored", p.state, p.component)
}
