// Package admin is what an operator does with dead letters: read, count, purge and replay those that match a query.
//
// A Store is a Folder on this machine, a Remote one behind gRPC, or a Union of others. The CLI uses a Folder for a
// topology that runs alone. For a cluster it uses nimbus, which serves the Union of its supervisors' Folders.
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

// Check refuses a query that makes no sense. The topology of one that passes is safe as the name of a folder.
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

// matcher returns q as a predicate. Reasons are matched as shown, so a search tells nothing of what is hidden.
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
			(reason == "" || strings.Contains(strings.ToLower(f.shown(l.Error)), reason))
	}
}
