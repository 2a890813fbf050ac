package audit

// A file that is read again after the loss of its position gets a new origin, so its earlier rows stay in the store as
// strays: rows whose origin is that of no known file. The rows of a file that was deleted long ago are strays too. This
// file tells them apart by a second join, on the offset and the content of each record.

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/topo/topo/logs/internal/layout"
)

// ContentOf returns a record's Content. Only the first line counts, since a pause can move the others to a later part.
func ContentOf(system, message string) uint64 {
	line, _, _ := strings.Cut(message, "\n")
	return xxhash.Sum64String(line) ^ xxhash.Sum64String(system)*31 | 1
}

// A twin is the sorted form of a file's record, or of a stray. Its key is the offset and the content.
type twin struct {
	holder int64 // the record's stream, or the stray's sink
	origin int64 // of a stray
	millis int64
}

func (t *twin) numbers() []*int64 { return []*int64{&t.holder, &t.origin, &t.millis} }

// FoundStray notes a row that came from a file of this host, under an origin that no known file has.
func (a *Auditor) FoundStray(sink int, id string, t time.Time, content uint64) error {
	key := keyOf(layout.SplitID(id))
	entry := twin{int64(sink), int64(key[0]), t.UnixMilli()}
	a.foundMu.Lock()
	defer a.foundMu.Unlock()
	return addTo(a.strays, sortKey{key[1], content}, appendNumbers(nil, entry.numbers()))
}

// A strayFile is the strays of one origin in one sink.
type strayFile struct {
	rows    int64
	matches map[int]strayMatches // by stream
}

// strayMatches counts the strays that equal records of one stream. Surplus counts those whose record the pipeline has
// stored again, and dated those of them whose record has a time of its own.
type strayMatches struct{ all, surplus, dated int64 }

// surplus returns the number of surplus rows by stream and sink.
//
// A line with no time, such as a banner, can be at the same offset in many files. So it counts only if all strays of its
// origin equal records of one file.
func (a *Auditor) surplus(ctx context.Context) (map[[2]int]int64, error) {
	strays := newCursor(a.strays)
	defer strays.stop()
	if !strays.ok {
		return nil, strays.err
	}
	records := newCursor(a.contents)
	defer records.stop()
	files := map[[2]int64]*strayFile{} // by sink and origin
	for strays.ok && ctx.Err() == nil {
		key := strays.key
		var equal []twin
		for ; records.ok && slices.Compare(records.key[:], key[:]) <= 0; records.advance() {
			if records.key == key {
				equal = append(equal, twin{})
				readNumbers(records.value, equal[len(equal)-1].numbers())
			}
		}
		for ; strays.at(key); strays.advance() {
			var stray twin
			readNumbers(strays.value, stray.numbers())
			at := [2]int64{stray.holder, stray.origin}
			if files[at] == nil {
				files[at] = &strayFile{matches: map[int]strayMatches{}}
			}
			a.match(files[at], stray, int64(key[0]), equal)
		}
	}
	counts := map[[2]int]int64{}
	for at, f := range files {
		if len(f.matches) == 0 {
			continue
		}
		stream := slices.MaxFunc(slices.Sorted(maps.Keys(f.matches)), func(a, b int) int { return cmp.Compare(f.matches[a].all, f.matches[b].all) })
		n := f.matches[stream].dated
		if f.matches[stream].all == f.rows {
			n = f.matches[stream].surplus
		}
		counts[[2]int{stream, int(at[0])}] += n
	}
	return counts, cmp.Or(strays.err, records.err, ctx.Err())
}

// match counts a stray, given the records that have its offset and content.
func (a *Auditor) match(f *strayFile, stray twin, offset int64, equal []twin) {
	f.rows++
	for _, r := range equal {
		s, dated := a.streams[r.holder], !timeOf(r.millis).IsZero()
		if dated && r.millis != stray.millis || !slices.Contains(s.Sinks, int(stray.holder)) {
			continue
		}
		m := f.matches[int(r.holder)]
		m.all++
		if s.First <= offset && offset < s.Acked {
			m.surplus++
			if dated {
				m.dated++
			}
		}
		f.matches[int(r.holder)] = m
	}
}
