package tail

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

func validatePattern(pattern string) error {
	if pattern == "" || !doublestar.ValidatePattern(pattern) {
		return fmt.Errorf("%q is not a valid pattern: close each [ and {, or put \\ before it", pattern)
	}
	if alternatives(pattern) > maxAlternatives {
		return fmt.Errorf("the braces of %.80q stand for over %d patterns: use * or [...] in place of some", pattern, maxAlternatives)
	}
	return nil
}

// A pattern is one of Config.Paths or Config.Exclude, made absolute.
type pattern struct {
	written string
	literal string // the whole pattern as a plain path, since a file may be called "app [1].log"
	base    string // the folder before the first wildcard
	rest    string
}

func newPattern(written string) (pattern, error) {
	base, rest := doublestar.SplitPattern(filepath.Clean(written))
	literal, literalErr := filepath.Abs(written)
	base, baseErr := filepath.Abs(base)
	return pattern{written, literal, base, rest}, errors.Join(literalErr, baseErr)
}

func (p pattern) matches(name string) bool {
	rest, below := strings.CutPrefix(name, strings.TrimSuffix(p.base, "/")+"/")
	return name == p.literal || below && doublestar.MatchUnvalidated(p.rest, rest)
}

// patterns selects the files to read.
type patterns struct{ include, exclude []pattern }

func newPatterns(cfg Config) (patterns, error) {
	var all []pattern
	for _, written := range slices.Concat(cfg.Paths, cfg.Exclude) {
		p, err := newPattern(written)
		if err != nil {
			return patterns{}, err
		}
		all = append(all, p)
	}
	return patterns{all[:len(cfg.Paths)], all[len(cfg.Paths):]}, nil
}

func (ps patterns) excludes(name string) bool {
	return slices.ContainsFunc(ps.exclude, func(p pattern) bool {
		if !strings.Contains(p.written, "/") {
			return doublestar.MatchUnvalidated(p.written, filepath.Base(name))
		}
		return p.matches(name) || strings.HasPrefix(p.written, "**/") && doublestar.MatchUnvalidated(p.written, name)
	})
}

// selecting returns the first pattern that would select a file of that name, or "".
func (ps patterns) selecting(name string) string {
	for _, p := range ps.include {
		if p.matches(name) && !ps.excludes(name) {
			return p.written
		}
	}
	return ""
}

// PatternOf returns the [Record.Pattern] that a file with this absolute path would have, or "" if it would not be read.
// It looks at no file.
func (c Config) PatternOf(path string) string {
	ps, err := newPatterns(c)
	if err != nil {
		return ""
	}
	return ps.selecting(path)
}

// A match is a regular file that a pattern selects.
type match struct {
	name    string // absolute, and perhaps through links
	pattern string
	info    fs.FileInfo
	// rotatedFrom is set if no pattern selects the file itself. It is the selected name of the log that was rotated.
	rotatedFrom string
}

func (m match) selected() bool { return m.pattern != "" && m.rotatedFrom == "" }

// A globResult is everything that the patterns select at one time.
type globResult struct {
	matches  []match
	folders  map[string]bool // where a new file could be selected
	problems problems
}

var errNoMatch = errors.New("no file matches")

func (ps patterns) find() globResult {
	found := globResult{folders: map[string]bool{}, problems: problems{}}
	for _, p := range ps.include {
		matches, problems := len(found.matches), len(found.problems)
		for _, name := range found.expand(p) {
			if ps.excludes(name) {
				continue
			}
			if info, err := os.Stat(name); err != nil {
				found.note(name, err)
			} else if info.Mode().IsRegular() {
				found.matches = append(found.matches, match{name: name, pattern: p.written, info: info})
			}
		}
		if len(found.matches) == matches && len(found.problems) == problems {
			found.problems[p.written] = whyNoMatch(p)
		}
	}
	return found
}

// expand follows links to folders, as a shell does, except in a pattern with **, which a cycle of links would trap.
func (f *globResult) expand(p pattern) []string {
	if _, err := os.Stat(p.literal); err == nil {
		f.folders[filepath.Dir(p.literal)] = true
		return []string{p.literal}
	}
	var options []doublestar.GlobOption
	if strings.Contains(p.rest, "**") {
		options = append(options, doublestar.WithNoFollow())
	}
	names, _ := doublestar.Glob(walk{f, p.base}, p.rest, options...) // the pattern is valid, and walk records I/O errors
	for i, name := range names {
		names[i] = filepath.Join(p.base, name)
	}
	return names
}

func (f *globResult) note(path string, err error) {
	if err != nil && !isAbsent(err) {
		f.problems[path] = notRead(path, err)
	}
}

// A walk is the file system under a pattern's base. It records the folders that a glob reads, and the errors.
type walk struct {
	*globResult
	base string
}

func (w walk) Open(name string) (fs.File, error) { return os.Open(filepath.Join(w.base, name)) }

func (w walk) ReadDir(name string) ([]fs.DirEntry, error) {
	path := filepath.Join(w.base, name)
	entries, err := os.ReadDir(path)
	w.folders[path] = true
	w.note(path, err)
	return entries, err
}

func (w walk) Stat(name string) (fs.FileInfo, error) {
	path := filepath.Join(w.base, name)
	info, err := os.Stat(path)
	if name != "." {
		w.folders[filepath.Dir(path)] = true
	}
	w.note(path, err)
	return info, err
}

func whyNoMatch(p pattern) error {
	if info, err := os.Stat(p.literal); err == nil && info.IsDir() {
		return fmt.Errorf("%w %q, which is a folder: write %q", errNoMatch, p.written, filepath.Join(p.written, "*.log"))
	}
	if dir, err := os.Getwd(); err == nil && !filepath.IsAbs(p.written) {
		return fmt.Errorf("%w %q in %s", errNoMatch, p.written, dir)
	}
	return fmt.Errorf("%w %q", errNoMatch, p.written)
}

// maxAlternatives bounds the number of patterns that one pattern's braces expand to. Each scan tries all of them, and
// their number doubles with each {a,b}.
const maxAlternatives = 4096

// alternatives returns the number of patterns that a valid pattern's braces expand to. If that exceeds maxAlternatives,
// it returns some number above maxAlternatives.
func alternatives(pattern string) int {
	// A group counts the alternatives before its last comma, and the alternatives of the text after that comma.
	type group struct{ before, since int }
	open, inClass := []group{{0, 1}}, false
	for i := 0; i < len(pattern); i++ {
		last := len(open) - 1
		switch c := pattern[i]; {
		case c == '\\':
			i++
		case inClass || c == '[':
			inClass = c != ']'
		case c == '{':
			open = append(open, group{0, 1})
		case c == ',' && last > 0:
			open[last] = group{min(open[last].before+open[last].since, maxAlternatives+1), 1}
		case c == '}' && last > 0:
			outer := &open[last-1]
			outer.since = min(outer.since*(open[last].before+open[last].since), maxAlternatives+1)
			open = open[:last]
		}
	}
	return open[0].since
}
