package audit

// A file that is read again after the loss of its position gets a new origin, so its earlier rows stay in the store as
// strays: rows whose origin is that of no known file. The rows of a file that was deleted before that loss are strays
// too. This file tells them apart. It compares rows with rows, and not with the files, so that it also covers what a
// user's bolt has made of a record, and so that each row which it calls surplus has a copy in the store.

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/spill"
)

// Surplus is the rows that hold the records of a known file a second time.
type Surplus struct {
	Rows int64
	// Prefixes are the beginnings of their ids, in order. Every row with such an id is surplus.
	Prefixes []string
}

// A SurplusFinder finds the surplus among the rows of one store. Call Add for each row, then Find, and then Close.
type SurplusFinder struct {
	known  map[uint64]bool
	rows   *spill.Sorter         // by offset and content
	strays map[uint64]*strayFile // by origin
}

// A strayFile is the rows of one origin that no known file has.
type strayFile struct {
	rows, compared int64
	matches        map[uint64]match // by known origin
}

// A match counts the rows of a strayFile that a known file has too. sameTime says that the last of them also has the
// same time in both.
type match struct {
	rows     int64
	sameTime bool
}

// NewSurplusFinder returns a finder that sorts in budget bytes, given the origins of the known files.
func NewSurplusFinder(known map[uint64]bool, budget int) *SurplusFinder {
	return &SurplusFinder{known, spill.New(budget, 0), map[uint64]*strayFile{}}
}

// Close frees the temporary file.
func (f *SurplusFinder) Close() { f.rows.Close() }

// Add notes a row that came from a file.
//
// A pause in writing splits a record into parts, and a second reading does not. So only a record's first line is
// compared, and its parts are only counted. A file's name is compared up to its first dot, since rotation alters the rest.
func (f *SurplusFinder) Add(r *record.Record) error {
	id := layout.SplitID(r.ID)
	origin, offset := id.Numbers()
	if !f.known[origin] {
		if f.strays[origin] == nil {
			f.strays[origin] = &strayFile{matches: map[uint64]match{}}
		}
		f.strays[origin].rows++
		if _, isPart := r.Field(record.PartOfField); isPart {
			return nil
		}
		f.strays[origin].compared++
	}
	folder, name := filepath.Split(r.Origin.File)
	stem, _, _ := strings.Cut(name, ".")
	line, _, _ := strings.Cut(r.Message, "\n")
	content := xxhash.Sum64String(strings.Join([]string{folder, stem, id.Extra, r.System, line}, "\x00"))
	return addTo(f.rows, sortKey{offset, content}, appendNumbers(nil, []*int64{new(int64(origin)), new(r.Time.UnixMilli())}))
}

// Find returns the surplus by the origin of the known file.
//
// The rows of a stray origin are surplus if one known file has them all, and has the last one with the same time. The
// text alone proves nothing, since each period of a log can have the same lines. A line with no time of its own has the
// modification time that its file had when it was read, so the times of earlier rows may differ between two readings.
func (f *SurplusFinder) Find(ctx context.Context) (map[uint64]Surplus, error) {
	rows := newCursor(f.rows)
	defer rows.stop()
	for rows.ok && ctx.Err() == nil {
		f.matchNext(rows)
	}
	found := map[uint64]Surplus{}
	for _, origin := range slices.Sorted(maps.Keys(f.strays)) {
		stray := f.strays[origin]
		for _, known := range slices.Sorted(maps.Keys(stray.matches)) {
			if stray.matches[known] == (match{stray.compared, true}) {
				found[known] = Surplus{found[known].Rows + stray.rows, append(found[known].Prefixes, layout.FileIDPrefix(origin))}
				break
			}
		}
	}
	return found, cmp.Or(rows.err, ctx.Err())
}

// matchNext consumes the rows that have the cursor's offset and content, and matches the strays with the others.
func (f *SurplusFinder) matchNext(rows *cursor) {
	known, strays := map[uint64]int64{}, map[uint64]int64{} // times by origin
	for key := rows.key; rows.at(key); rows.advance() {
		var origin, millis int64
		readNumbers(rows.value, []*int64{&origin, &millis})
		if f.known[uint64(origin)] {
			known[uint64(origin)] = millis
		} else {
			strays[uint64(origin)] = millis
		}
	}
	for stray, millis := range strays {
		matches := f.strays[stray].matches
		for origin, knownMillis := range known {
			matches[origin] = match{matches[origin].rows + 1, millis == knownMillis}
		}
	}
}
