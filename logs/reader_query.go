package logs

import (
	"fmt"
	"slices"
	"time"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/logtime"
	"github.com/topo/topo/logs/internal/mask"
	"github.com/topo/topo/logs/internal/reader"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/search"
)

// Query selects records. Its zero value selects them all.
type Query struct {
	// System and Key, unless empty, must equal the record's.
	System, Key string
	// Systems and Keys widen System and Key: the record may have any one of those that are given.
	Systems, Keys []string
	// From is the earliest time to select, and To the first that is left out. Zero sets no bound.
	// A record with no time at all is left out by either bound.
	From, To time.Time
	// Text, unless empty, must occur in the message, the key or a field's value. It is never a pattern: it matches as it
	// is written, in any letter case, and not as a part of a longer word. Each Chinese character counts as a word.
	Text string
	// Texts must each occur too.
	Texts []string
	// Fields must each equal a field of the record, by Name and Value: the number 7 and the string "7" both match "7".
	// A name with dots also reaches into objects, and an array matches by any of its elements. A name also stands for
	// what it means in the record's JSON, as "key", "origin.offset" and "fields.level" do.
	Fields []Field
	// Limit, if above zero, selects only the first so many.
	Limit int
	// Omitted, unless nil, is set to what the answer leaves out. If it is nil, records with no time are not counted, and
	// an answer that could not read everything ends with the error of [Omissions.Err].
	Omitted *Omissions
}

// answer calls read with the query's selection, unless its range of time is empty. It then reports what read has left
// out, as [Query.Omitted] describes.
func (r *Reader) answer(q Query, read func(*reader.Selection) error) error {
	// A key also stands for the keyed hashes that the sources' masks make of it.
	if plain := slices.DeleteFunc(distinctTexts(append([]string{q.Key}, q.Keys...)), mask.IsHash); len(plain) > 0 {
		for _, source := range r.sink.From {
			hashed, err := conf.Resolve(func(env *conf.Env) ([]string, error) { return source.HashedKeys(env, plain) })
			if err != nil {
				return fmt.Errorf("the source %s may have stored that key as a keyed hash, which cannot be worked out: %w", source.Name, err)
			}
			q.Keys = slices.Concat(q.Keys, hashed)
		}
	}
	for _, bound := range []time.Time{q.From, q.To} {
		if !logtime.InRange(bound) {
			return fmt.Errorf("the query's time %v is not between the years 1 and 9999", bound)
		}
	}
	s := q.selection()
	if q.To.IsZero() || q.From.Before(q.To) {
		if err := read(s); err != nil {
			return err
		}
	}
	if q.Omitted == nil {
		return Omissions(s.Omitted).Err()
	}
	*q.Omitted = Omissions(s.Omitted)
	return nil
}

func (q Query) selection() *reader.Selection {
	s := &reader.Selection{Limit: max(q.Limit, 0), Query: search.Query{
		Systems: distinctTexts(append([]string{q.System}, q.Systems...)),
		Keys:    distinctTexts(append([]string{q.Key}, q.Keys...)),
		From:    q.From,
		To:      q.To,
		Filter:  search.Filter{Texts: distinctTexts(append([]string{q.Text}, q.Texts...))},
	}}
	for _, f := range q.Fields {
		s.Fields = append(s.Fields, search.Pair{Name: record.ValidText(f.Name), Value: record.ValidText(f.Value)})
	}
	s.CountUndated = q.Omitted != nil && s.Bounded()
	return s
}

// distinctTexts returns the texts that are not empty, spelt as they are stored, in order and each once.
func distinctTexts(texts []string) (kept []string) {
	for _, text := range texts {
		if text != "" {
			kept = append(kept, record.ValidText(text))
		}
	}
	slices.Sort(kept)
	return slices.Compact(kept)
}
