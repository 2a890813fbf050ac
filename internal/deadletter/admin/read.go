package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

const maxProblems = 100

// Problems describes what an answer lacks: hosts that could not be asked, and files that could not be read.
type Problems []string

// With returns p with the given problems added, without duplicates and up to a limit.
func (p Problems) With(problems ...string) Problems {
	for _, problem := range problems {
		if len(p) >= maxProblems {
			problem = "and more"
		}
		if !slices.Contains(p, problem) {
			p = append(p, problem)
		}
	}
	return p
}

// Err is nil if there are no problems.
func (p Problems) Err() error {
	if len(p) == 0 {
		return nil
	}
	return fmt.Errorf("some dead letters may have been left out:\n  %s", strings.Join(p, "\n  "))
}

// Each calls f with each letter that matches, and with its whole value if q asks for that, until f returns false.
func Each(ctx context.Context, s Store, q *topov1.LetterQuery, f func(l *topov1.Letter, value []byte) bool) (
	problems Problems, _ error,
) {
	var letter *topov1.Letter // the letter whose value is arriving
	var value []byte
	for part, err := range s.Read(ctx, q) {
		switch {
		case err != nil:
			return problems, err
		case part.GetProblem() != "":
			problems, letter = problems.With(part.GetProblem()), nil
		case part.GetLetter() != nil:
			letter, value = part.GetLetter(), slices.Clip(part.GetValue())
		case letter != nil:
			value = append(slices.Grow(value, max(0, int(letter.GetSize())-len(value))), part.GetValue()...)
		}
		if letter != nil && (!q.GetValues() || uint64(len(value)) == letter.GetSize()) {
			if !f(letter, value) {
				break
			}
			letter = nil
		}
	}
	return problems, nil
}

// CheckIDs returns an error unless every id in q selects a letter. Otherwise a command with a mistyped id would seem
// to have succeeded.
func CheckIDs(ctx context.Context, s Store, q *topov1.LetterQuery) error {
	if len(q.GetIds()) == 0 {
		return nil
	}
	q = proto.CloneOf(q)
	q.Values, q.Brief = false, true
	found := map[string]bool{}
	problems, err := Each(ctx, s, q, func(l *topov1.Letter, _ []byte) bool {
		found[l.GetId()] = true
		return true
	})
	missing := slices.DeleteFunc(q.GetIds(), func(id string) bool { return found[id] })
	if err != nil || len(missing) == 0 {
		return err
	}
	which := fmt.Sprintf("%.80q", missing[0])
	if len(missing) > 1 {
		which += fmt.Sprintf(" (nor %d more of those given)", len(missing)-1)
	}
	q.Ids = nil
	if Filters(q) {
		which += " that passes the other filters"
	}
	return errors.Join(fmt.Errorf("%s has no dead letter %s: `list` shows the existing ids", q.GetTopology(), which),
		problems.Err())
}
