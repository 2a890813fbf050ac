package deadletter

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Letters is like Read, but yields each letter once, and leaves out those that a restore has made void.
func Letters(dir string) iter.Seq2[Letter, error] {
	return func(yield func(Letter, error) bool) {
		seen := IDSet{}
		for l, err := range Valid(dir, dir) {
			if (err != nil || seen.Add(l.identity())) && !yield(l, err) {
				return
			}
		}
	}
}

// Valid is like Read, but leaves out the letters that a restore has made void. folder is dir, the store, or one of its
// subfolders.
func Valid(dir, folder string) iter.Seq2[Letter, error] {
	return func(yield func(Letter, error) bool) {
		known, err := loadTimelines(dir)
		if err != nil && !yield(Letter{}, err) {
			return
		}
		for l, err := range Read(folder) {
			if !known.Void(l.Written) && !yield(l, err) {
				return
			}
		}
	}
}

// Read returns every record in dir, oldest first: each Writer's in the order of appending, merged by their times.
// A missing folder is empty. An error, such as a *DamageError, comes with a zero Letter, and reading goes on after it.
//
// Read is safe beside writers. It keeps open only the segments whose times overlap, with one letter of each in memory.
func Read(dir string) iter.Seq2[Letter, error] {
	return func(yield func(Letter, error) bool) {
		m := merge{dir: dir, yield: yield}
		defer func() {
			for _, s := range m.open {
				s.close()
			}
		}()
		m.run()
	}
}

// A merge reads a folder's segments in order of time. Its methods return false once the consumer has stopped.
type merge struct {
	dir   string
	yield func(Letter, error) bool
	open  []*source // in the order of their names
}

// A source is an open segment and its next letter.
type source struct {
	*scanner
	head Letter
}

func (m *merge) run() bool {
	entries, err := os.ReadDir(m.dir) // sorted by name, and so by start
	if err != nil && !m.report(err) {
		return false
	}
	for _, e := range entries {
		if !strings.HasSuffix(e.Name(), suffix) {
			continue
		}
		path := filepath.Join(m.dir, e.Name())
		name, ok := parseName(e.Name())
		if !ok {
			if !m.report(fmt.Errorf("%q is not named like a segment: restore its name, or move it away", path)) {
				return false
			}
			continue
		}
		start := time.Unix(0, name.start)
		if !m.emitWhile(func(t time.Time) bool { return !t.After(start) }) || !m.add(name) {
			return false
		}
	}
	return m.emitWhile(func(time.Time) bool { return true })
}

// report yields err, unless it only says that the folder or a segment is gone.
func (m *merge) report(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || m.yield(Letter{}, fmt.Errorf("read dead letters: %w", err))
}

func (m *merge) add(name segmentName) bool {
	sc, err := openScanner(m.dir, name)
	if err != nil {
		return m.report(err)
	}
	s := &source{scanner: sc}
	m.open = append(m.open, s)
	return m.advance(s)
}

// emitWhile yields the letters of the open segments, oldest first, for as long as due accepts their times.
func (m *merge) emitWhile(due func(time.Time) bool) bool {
	for len(m.open) > 0 {
		s := slices.MinFunc(m.open, func(a, b *source) int { return a.head.Time.Compare(b.head.Time) })
		if !due(s.head.Time) {
			break
		}
		if !m.yield(s.head, nil) || !m.advance(s) {
			return false
		}
	}
	return true
}

// advance loads the next letter of s, or closes s at its end.
func (m *merge) advance(s *source) bool {
	for l, err := range s.all {
		if err == nil {
			s.head = l
			return true
		}
		if !m.report(err) {
			return false
		}
	}
	s.close()
	m.open = slices.DeleteFunc(m.open, func(other *source) bool { return other == s })
	return true
}
