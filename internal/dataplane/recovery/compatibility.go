package recovery

// This file decides whether a program may start from a checkpoint. A state may be added, and a field may be added or
// removed. Any other change that would lose data is refused, unless the program converts that data or asks to forget
// it.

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

// windowTimers is appended to the name of a window's state to name the window's timers.
const windowTimers = ".ends"

// A compatCheck compares one checkpoint with one program.
type compatCheck struct {
	*Declaration
	store  objects.Store
	from   checkpoint.Content
	shards map[stateRef][]checkpoint.Shard // the shards of from, by state

	kept    checkpoint.Content
	dropped []string // descriptions of the data that the program may leave out

	faults      []string // descriptions of the changes that keep the program from starting
	convertible bool     // a conversion would fix some fault
	replaced    bool     // some fault is a type that marshals itself, and has been replaced
	toForget    []string // the arguments of topology.Forget that would let the program start
	toRename    []string // the states that must also be renamed for Forget to apply
}

// fit returns the part of a checkpoint that the program can restore, and describes the data that is left out. If the
// program must not start from the checkpoint, the error is a checkpoint.Refusal that lists every fault. title is how
// the error names the checkpoint.
//
// It reads only the rows of states that are gone, or whose types have changed.
func (d *Declaration) fit(ctx context.Context, store objects.Store, from checkpoint.Content, title string) (
	kept checkpoint.Content, dropped []string, err error,
) {
	shards := map[stateRef][]checkpoint.Shard{}
	for _, s := range from.Shards {
		p := stateRef{s.Component, s.State}
		shards[p] = append(shards[p], s)
	}
	f := &compatCheck{Declaration: d, store: store, from: from, shards: shards, kept: checkpoint.Content{Watermarks: from.Watermarks}}
	f.fitSources()
	for _, p := range slices.SortedFunc(maps.Keys(shards), stateRef.compare) {
		if err := f.fitState(ctx, p, shards[p]); err != nil {
			return kept, nil, err
		}
	}
	if len(f.faults) > 0 {
		return kept, nil, checkpoint.Refusal{Err: errors.New(f.refusal(title))}
	}
	return f.kept, f.dropped, nil
}

// fitSources allows a spout to be removed, unless another has been added. That looks like a rename, after which the
// spout would read its input again.
func (f *compatCheck) fitSources() {
	var added []stateRef
	for _, spout := range f.Spouts {
		if _, known := f.from.Sources[spout]; !known {
			added = append(added, stateRef{component: spout})
		}
	}
	f.kept.Sources = maps.Clone(f.from.Sources)
	for _, spout := range slices.Sorted(maps.Keys(f.from.Sources)) {
		if slices.Contains(f.Spouts, spout) {
			continue
		}
		delete(f.kept.Sources, spout)
		if p := (stateRef{component: spout}); len(added) == 0 || f.forgets(p) {
			f.dropped = append(f.dropped, p.String())
		} else {
			f.refuseGone(p, added)
		}
	}
}

func (f *compatCheck) fitState(ctx context.Context, p stateRef, shards []checkpoint.Shard) error {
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

// hasKeys reports whether a state has any live key. It reads each shard's parts newest first, and stops at the first
// key that no newer part has deleted.
func (f *compatCheck) hasKeys(ctx context.Context, p stateRef, shards []checkpoint.Shard) (found bool, err error) {
	for _, shard := range shards {
		if p.state == engine.ParkedState && len(shard.Parts) > 0 { // these parts hold inputs, and have no deletions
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

// read passes a part's rows to take, which may call the program's own code. An error or a panic in take is a refusal.
func (f *compatCheck) read(ctx context.Context, p stateRef, part checkpoint.Part, take func(run []byte) error) error {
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

// fitTypes checks that the declared key and value types can read a state's stored rows.
func (f *compatCheck) fitTypes(ctx context.Context, p stateRef, declared *declaredState, shards []checkpoint.Shard) error {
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

// fitMarshalled refuses a state in which a type that marshals itself has been replaced by another. The new type would
// be given bytes that it did not write.
func (f *compatCheck) fitMarshalled(ctx context.Context, p stateRef, declared *declaredState, shards []checkpoint.Shard) error {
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

// fitFields allows fields to be removed, unless others have been added anywhere in the value. That looks like a rename
// or a move.
func (f *compatCheck) fitFields(p stateRef, found stored.Differences) {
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
func (f *compatCheck) addedStates() (added []stateRef) {
	for _, s := range f.States {
		if p := (stateRef{s.Bolt, s.Name}); f.shapeOf(p) == "" {
			added = append(added, p)
		}
	}
	return added
}

// shapeOf returns the shape in which the checkpoint has a state, or "" if it has no such state.
func (f *compatCheck) shapeOf(p stateRef) string {
	if shards := f.shards[p]; len(shards) > 0 {
		return shards[0].Shape
	}
	return ""
}

// forgetName returns the name to pass to topology.Forget for p. For a window's timers, it is the name of the window's
// state.
func (f *compatCheck) forgetName(p stateRef) string {
	window := stateRef{p.component, strings.TrimSuffix(p.state, windowTimers)}
	if f.shapeOf(window) != "" && !strings.HasPrefix(f.shapeOf(p), string(keyed.Values)) {
		return window.name()
	}
	return p.name()
}

func (f *compatCheck) forgets(p stateRef) bool {
	return slices.ContainsFunc(f.Forget, func(name string) bool {
		return name == p.component || name == p.name() || name == f.forgetName(p)
	})
}

func (f *compatCheck) refuseGone(p stateRef, added []stateRef) {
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
func (f *compatCheck) refuseChanged(p stateRef, fault string) {
	f.faults = append(f.faults, fault)
	f.toRename, f.toForget = append(f.toRename, f.forgetName(p)), append(f.toForget, f.forgetName(p))
}

func (f *compatCheck) refusal(title string) string {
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

// quote formats names as Go string literals, separated by commas and without duplicates.
func quote(names []string) string {
	var quoted []string
	for _, name := range names {
		if q := strconv.Quote(name); !slices.Contains(quoted, q) {
			quoted = append(quoted, q)
		}
	}
	return strings.Join(quoted, ", ")
}

// stateRef names a bolt's state or, if state is empty, a spout's positions.
type stateRef struct{ component, state string }

func (p stateRef) name() string { return strings.TrimSuffix(p.component+"/"+p.state, "/") }

func (p stateRef) compare(other stateRef) int { return strings.Compare(p.name(), other.name()) }

func (p stateRef) String() string {
	switch p.state {
	case "":
		return fmt.Sprintf("the positions of %q", p.component)
	case engine.ParkedState:
		return fmt.Sprintf("the inputs that await a retry in %q", p.component)
	}
	return fmt.Sprintf("the state %q", p.name())
}

func (p stateRef) unrestorable() string {
	return fmt.Sprintf("state %q of %s cannot be restored", p.state, p.component)
}
