package tail

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// This file learns the naming scheme of a rotator. Once a followed file has been found at some path, later files whose
// paths differ from that path only in their numbers count as later periods of the same log.

// placeholder stands for a number in a scheme. No path can contain it.
const placeholder = "\x00"

func placeholderFor(place int) string { return placeholder + string(rune('A'+place)) }

// A scheme is how one log, or each of several that differ only in a number, is named when it is rotated.
type scheme struct {
	// path is where the file goes, without an archive's extension. It has a placeholder for each number that may vary.
	path string
	// name is the selected name of the log. A number that also occurs in path is replaced by placeholderFor its index
	// among the numbers of path.
	name string
}

// date matches the start of a date or of a Unix time.
var date = regexp.MustCompile(`^((19|20)\d\d(\d\d)*|\d{6}|\d{10}|\d{13})$`)

// A number is a run of digits in a path.
type number struct {
	path     string
	from, to int
}

func numbersIn(path string, from int) (numbers []number) {
	for _, span := range digits.FindAllStringIndex(path[from:], -1) {
		numbers = append(numbers, number{path, from + span[0], from + span[1]})
	}
	return numbers
}

func (n number) text() string { return n.path[n.from:n.to] }

// phrase returns the number together with the text from the start of the last word, as in "worker-1" or "app-2026-03".
func (n number) phrase() string {
	part := n.path[strings.LastIndexByte(n.path[:n.from], '/')+1 : n.to]
	word := part[:strings.LastIndexFunc(part, unicode.IsLetter)+1]
	return part[len(strings.TrimRightFunc(word, unicode.IsLetter)):]
}

// word returns the letters that n is attached to, as in web1.
func (n number) word() string {
	return n.path[len(strings.TrimRightFunc(n.path[:n.from], unicode.IsLetter)):n.from]
}

// startsDate reports whether n is a year, a date or a Unix time, and not some digits of an id.
func (n number) startsDate() bool {
	next, _ := utf8.DecodeRuneInString(n.path[n.to:])
	inID := len(n.text()) < 8 && (len(n.word()) == 1 || 'a' <= next && next <= 'f')
	return date.MatchString(n.text()) && !inID
}

// namesWriter reports whether n tells one program, host or port from another. Such a number ends the name of a folder,
// as in node1/app.log.1, or comes before the counter, as in web1.3.log and app-8080-2026-03-14.log.
// The counter is the date, or else the last number.
func (n number) namesWriter(counter number) bool {
	switch {
	case len(n.word()) > 1 && strings.HasPrefix(n.path[n.to:], "/") && !n.startsDate():
		return true
	case n.from >= counter.from:
		return false
	case n.word() != "":
		return true
	}
	isDay := len(n.text()) <= 2 && len(counter.text()) == 4 && counter.from-n.to <= len("-14-") // as in 03-14-2026
	return counter.startsDate() && !isDay
}

// sharedFolders returns the length of the folder prefix that two paths have in common.
func sharedFolders(a, b string) (length int) {
	for i := 0; i < min(len(a), len(b)) && a[i] == b[i]; i++ {
		if a[i] == '/' {
			length = i + 1
		}
	}
	return length
}

// schemeOf infers the scheme by which the named log, which is written at home, was rotated to path. If link is set, the
// name is a link and the file was written at path, where its neighbours may belong to other programs.
func schemeOf(name, home, path string, link bool) (s scheme, ok bool) {
	path = plainName(path)
	numbers := numbersIn(path, sharedFolders(home, path))
	if len(numbers) == 0 {
		return s, false
	}
	counter := numbers[len(numbers)-1]
	if i := slices.IndexFunc(numbers, number.startsDate); i >= 0 {
		counter = numbers[i]
	} else if base := filepath.Base(path); link {
		if !endsInSerial(base) && !unicode.IsDigit(rune(base[0])) { // worker-2.log
			return s, false
		}
		numbers = numbersIn(path, len(path)-len(base))
	}
	own := numbersIn(name, sharedFolders(name, path))
	numbers = slices.DeleteFunc(numbers, func(n number) bool {
		return n.namesWriter(counter) && !slices.ContainsFunc(own, func(o number) bool { return o.phrase() == n.phrase() })
	})
	s = scheme{path, name}
	for _, n := range slices.Backward(numbers) {
		s.path = s.path[:n.from] + placeholder + s.path[n.to:]
	}
	for _, o := range slices.Backward(own) {
		if i := o.placeAmong(numbers); i >= 0 {
			s.name = s.name[:o.from] + placeholderFor(i) + s.name[o.to:]
		}
	}
	return s, len(numbers) > 0
}

// placeAmong returns the index of the number in a rotated file's path that corresponds to n in the log's name, or -1.
func (n number) placeAmong(numbers []number) int {
	place := -1
	for i, other := range slices.Backward(numbers) {
		if other.phrase() == n.phrase() {
			return i
		}
		if place < 0 && other.text() == n.text() && !strings.Contains(n.path[n.to:], "/") {
			place = i
		}
	}
	return place
}

// fill returns the numbers that turn form into text when they replace its placeholders. ok is false if there are none.
func fill(form, text string) (numbers []string, ok bool) {
	for {
		literal, rest, more := strings.Cut(form, placeholder)
		if text, ok = strings.CutPrefix(text, literal); !ok || !more {
			return numbers, ok && text == ""
		}
		after := strings.TrimLeft(text, "0123456789")
		if after == text {
			return nil, false
		}
		numbers, form, text = append(numbers, text[:len(text)-len(after)]), rest, after
	}
}

// logOf returns the name of the log that is rotated to path, which fits the scheme.
func (s scheme) logOf(path string) string {
	numbers, _ := fill(s.path, plainName(path))
	name := s.name
	for i, n := range numbers {
		name = strings.ReplaceAll(name, placeholderFor(i), n)
	}
	return name
}

// schemes returns the schemes that the known and the forgotten files show. Each maps to the modification time of the
// oldest file that shows it.
func (c *scan) schemes() map[scheme]time.Time {
	schemes := map[scheme]time.Time{}
	learn := func(p *position) {
		if p.Unmatched.IsZero() && !p.Rotated || p.Path == p.Name || p.onlyRepeats() {
			return
		}
		home, base := filepath.Join(c.realFolder(filepath.Dir(p.Name)), filepath.Base(p.Name)), filepath.Base(p.Path)
		if home == p.Path || isBackupName(base) || isTemporaryName(base) {
			return
		}
		s, ok := schemeOf(p.Name, home, p.Path, !p.Rotated)
		if earliest, known := schemes[s]; ok && (!known || p.Modified.Before(earliest)) {
			schemes[s] = p.Modified
		}
	}
	for _, p := range c.store.History {
		learn(p)
	}
	for _, f := range c.files {
		if !f.ignored {
			learn(&f.position)
		}
	}
	return schemes
}

// filesOf returns the files that fit a scheme, as rotated forms of selected logs.
func (c *scan) filesOf(s scheme) (files []match) {
	start := strings.LastIndexByte(s.path[:strings.Index(s.path, placeholder)], '/')
	folders, parts := []string{s.path[:start+1]}, strings.Split(s.path[start+1:], "/")
	for _, part := range parts[:len(parts)-1] {
		var below []string
		for _, folder := range folders {
			for _, entry := range c.fitting(filepath.Clean(folder), part) {
				below = append(below, filepath.Join(folder, entry.Name()))
			}
		}
		folders = below
	}
	for _, folder := range folders {
		for _, entry := range c.fitting(filepath.Clean(folder), parts[len(parts)-1]) {
			path := filepath.Join(folder, entry.Name())
			name := s.logOf(path)
			if pattern := c.patterns.selecting(name); pattern != "" && !c.patterns.excludes(plainName(path)) {
				if m, ok := regularFile(folder, entry); ok {
					m.rotatedFrom, m.pattern = name, pattern
					files = append(files, m)
				}
			}
		}
	}
	return files
}
