package release

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/base/printable"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// maxDetail bounds the length of each text that is stored with a revision.
const maxDetail = 1000

// Changes describes how one revision differs from another, or returns "" if they are the same. It names variables but
// includes neither their values nor the arguments, so it is safe to show to readers.
func Changes(from, to *topov1.Revision) string {
	var changes []string
	a, b := from.GetProgram(), to.GetProgram()
	if a.GetBinary() != b.GetBinary() || a.GetPlatform() != b.GetPlatform() {
		changes = append(changes, "new binary")
	}
	if !slices.Equal(a.GetArgs(), b.GetArgs()) {
		changes = append(changes, "new arguments")
	}
	changes = slices.Concat(changes,
		differences("file", a.GetFiles(), b.GetFiles(), (*topov1.File).GetPath, equal),
		differences("variable", a.GetEnv(), b.GetEnv(), variableName, func(x, y string) bool { return x == y }),
		differences("component", from.GetGraph().GetComponents(), to.GetGraph().GetComponents(), (*topov1.Component).GetName, equal))
	if len(changes) == 0 && !proto.Equal(from.GetGraph(), to.GetGraph()) {
		return "new graph"
	}
	return printable.Clip(strings.Join(changes, ", "), maxDetail)
}

// BackTo is like Changes, but worded for a rollback.
func BackTo(from, to *topov1.Revision) string {
	changes := strings.NewReplacer("new binary", "binary changed", "new arguments", "arguments changed").Replace(Changes(from, to))
	return fmt.Sprintf("back to revision %d (%s)", to.GetNumber(), changes)
}

// differences describes the items of one kind that have been added, changed or removed, matching them by name.
func differences[V any](kind string, before, after []V, nameOf func(V) string, same func(V, V) bool) (changes []string) {
	from, to := byName(before, nameOf), byName(after, nameOf)
	for _, name := range slices.Sorted(maps.Keys(to)) {
		if old, had := from[name]; !had {
			changes = append(changes, fmt.Sprintf("added %s %s", kind, name))
		} else if !same(old, to[name]) {
			changes = append(changes, fmt.Sprintf("changed %s %s", kind, name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(from)) {
		if _, has := to[name]; !has {
			changes = append(changes, fmt.Sprintf("removed %s %s", kind, name))
		}
	}
	return changes
}

func byName[V any](items []V, nameOf func(V) string) map[string]V {
	named := map[string]V{}
	for _, item := range items {
		named[nameOf(item)] = item
	}
	return named
}

func equal[M proto.Message](x, y M) bool { return proto.Equal(x, y) }

func variableName(variable string) string {
	name, _, _ := strings.Cut(variable, "=")
	return name
}

// Progress describes the state of the newest revision in one line.
func Progress(h History) string {
	r, trial := h.Newest(), h.GetTrial()
	switch {
	case r.GetState() == Current && r.GetProof() == Unproven:
		return fmt.Sprintf("accepted revision %d, which is unproven", r.GetNumber())
	case r.GetState() == Current:
		return fmt.Sprintf("accepted revision %d", r.GetNumber())
	case trial == nil:
		return fmt.Sprintf("going back from revision %d to %d: %s", r.GetNumber(), h.Current().GetNumber(), r.GetDetail())
	case trial.GetPhase() == Staging:
		return fmt.Sprintf("staging revision %d", r.GetNumber())
	case trial.GetPhase() == Draining:
		return fmt.Sprintf("draining, for revision %d", r.GetNumber())
	case trial.GetFault() != "":
		return fmt.Sprintf("revision %d is unhealthy: %s", r.GetNumber(), trial.GetFault())
	case trial.GetWaiting() != "":
		return fmt.Sprintf("revision %d has yet to show progress: %s", r.GetNumber(), trial.GetWaiting())
	default:
		return fmt.Sprintf("watching revision %d for %v", r.GetNumber(), trial.GetTerms().GetWatch().AsDuration())
	}
}
