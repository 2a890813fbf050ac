// Package admin implements an operator's commands on dead letters: read, count, purge and replay those that match a
// query.
//
// A Store is a Folder on this machine, a Remote store behind gRPC, or a Union of other stores. The CLI uses a Folder for
// a standalone topology. For a cluster it uses nimbus, which serves the Union of its supervisors' Folders.
//
// A host or a file that cannot be read does not fail a command. The answer covers the rest, and lists such Problems.
package admin

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/topo/topo/internal/base/name"
	"github.com/topo/topo/internal/deadletter"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const maxIDs = 100_000

// Store has the methods of the service topov1.DeadLetters, which describes them. An error ends a Read.
type Store interface {
	Read(context.Context, *topov1.LetterQuery) iter.Seq2[*topov1.LetterPart, error]
	Count(context.Context, *topov1.LetterQuery) (*topov1.LetterTally, error)
	Purge(context.Context, *topov1.LetterQuery) (*topov1.LetterTally, error)
	Replay(context.Context, *topov1.LetterQuery) (*topov1.LetterTally, error)
}

// Check returns an error for an invalid query. The topology's name in a valid query is safe to use as a folder's name.
func Check(q *topov1.LetterQuery) error {
	switch {
	case len(q.GetIds()) > maxIDs:
		return fmt.Errorf("%d ids are too many: the limit is %d", len(q.GetIds()), maxIDs)
	case !utf8.ValidString(q.GetComponent() + " " + q.GetReason() + " " + strings.Join(q.GetIds(), " ")):
		return errors.New("a component, a reason and an id must be in UTF-8")
	case q.GetFrom() != nil && q.GetTo() != nil && !q.GetFrom().AsTime().Before(q.GetTo().AsTime()):
		return errors.New("--from must be earlier than --to; of two ages, the greater is the earlier")
	}
	return name.Check("topology", q.GetTopology())
}

// Filters reports whether q may leave some letter out.
func Filters(q *topov1.LetterQuery) bool {
	return q.GetComponent() != "" || q.GetReason() != "" || q.GetFrom() != nil || q.GetTo() != nil || len(q.GetIds()) > 0
}

// matcher returns q as a predicate. It matches a reason against the error text with secrets hidden, so that a search
// cannot reveal them.
func (f Folder) matcher(q *topov1.LetterQuery) func(deadletter.Letter) bool {
	q = forHost(q, f.Host)
	ids, reason := map[string]bool{}, strings.ToLower(q.GetReason())
	for _, id := range q.GetIds() {
		ids[id] = true
	}
	return func(l deadletter.Letter) bool {
		return (len(ids) == 0 || ids[l.ID]) &&
			(q.GetComponent() == "" || q.GetComponent() == l.Component) &&
			(q.GetFrom() == nil || !l.Time.Before(q.GetFrom().AsTime())) &&
			(q.GetTo() == nil || l.Time.Before(q.GetTo().AsTime())) &&
			(reason == "" || strings.Contains(strings.ToLower(f.redact(l.Error)), reason))
	}
}
