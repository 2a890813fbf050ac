package supervisor

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/topo/topo/internal/base/printable"
)

// minSecretBytes excludes short values such as "1" and "true". Hiding those would garble every message.
const minSecretBytes = 5

// secrets hides secret values in everything that the supervisor passes on from a worker, because a library's error may
// quote a password. It never forgets a value, because older workers and their logs may still contain it. It is safe for
// concurrent use.
type secrets struct {
	mu    sync.RWMutex
	known map[string]bool     // the values that have been added
	forms map[string][]string // the strings to hide, by their first minPieceBytes

	digests map[digestKind]*digestSet // for forms whose values are no longer known
}

// add makes a value secret.
func (s *secrets) add(value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.known == nil {
		s.known, s.forms = map[string]bool{}, map[string][]string{}
	}
	if s.known[value] {
		return
	}
	s.known[value] = true
	for _, form := range allFormsOf(value) {
		s.forms[form[:minPieceBytes]] = append(s.forms[form[:minPieceBytes]], form)
	}
}

// allFormsOf returns every string that must be hidden to keep value secret.
func allFormsOf(value string) (forms []string) {
	for _, part := range partsOf(value) {
		if len(part) >= minSecretBytes {
			forms = append(forms, formsOf(part)...)
		}
	}
	slices.Sort(forms)
	return slices.DeleteFunc(slices.Compact(forms), func(form string) bool { return len(form) < minSecretBytes })
}

// partsOf returns value, and the parts of it that may appear by themselves: a URL's password, and each line of a key.
func partsOf(value string) []string {
	parts := []string{value}
	if u, err := url.Parse(value); err == nil {
		password, _ := u.User.Password()
		parts = append(parts, password)
	}
	for line := range strings.Lines(value) {
		parts = append(parts, strings.TrimSpace(line))
	}
	return parts
}

// formsOf returns value unchanged, quoted for Go and for JSON, in base64, and as unescape would leave each of these.
func formsOf(value string) []string {
	var plainJSON bytes.Buffer
	encoder := json.NewEncoder(&plainJSON)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // encoding a string cannot fail
	inJSON, _ := json.Marshal(value)
	forms := []string{value}
	for _, quoted := range []string{strconv.Quote(value), string(inJSON), strings.TrimSpace(plainJSON.String())} {
		forms = append(forms, quoted[1:len(quoted)-1])
	}
	// The value may follow other text, as in the "user:password" of basic authentication, so it can start at any of the
	// three offsets in a base64 group. The characters that also depend on neighbouring bytes are left out.
	for shift := range 3 {
		data := append(make([]byte, shift), value...)
		first, last := (8*shift+5)/6, 8*len(data)/6
		for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
			text := encoding.EncodeToString(data)
			forms = append(forms, text[first:last], text[first:], strings.TrimRight(text[first:], "="))
		}
	}
	for _, form := range slices.Clone(forms) {
		forms = append(forms, strings.ReplaceAll(form, "+", " "))
	}
	return forms
}

// unescape decodes URL escapes, whichever characters were escaped. A + may stand for itself or for a space, so both
// become spaces. offsets holds the position in text of each byte of the result, followed by len(text).
func unescape(text string) (plain string, offsets []int) {
	out := make([]byte, 0, len(text))
	offsets = make([]int, 0, len(text)+1)
	for i := 0; i < len(text); i++ {
		b := text[i]
		offsets = append(offsets, i)
		if b == '%' && i+2 < len(text) {
			if n, err := strconv.ParseUint(text[i+1:i+3], 16, 8); err == nil {
				b, i = byte(n), i+2
			}
		}
		if b == '+' {
			b = ' '
		}
		out = append(out, b)
	}
	return string(out), append(offsets, len(text))
}

// span is a half-open range of bytes in a text.
type span struct{ start, end int }

// find returns the spans of text that hold secrets, whole or truncated. The spans may overlap.
func (s *secrets) find(text string) (found []span) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for i := 0; i+minPieceBytes <= len(text) && len(s.forms) > 0; i++ {
		for _, form := range s.forms[text[i:i+minPieceBytes]] {
			same := minPieceBytes
			for same < len(form) && i+same < len(text) && text[i+same] == form[same] {
				same++
			}
			if same == len(form) {
				found = append(found, span{i, i + same})
			} else if end, cut := endsAtCut(text, i, i+same); cut {
				found = append(found, span{i, end})
			}
		}
	}
	return slices.Concat(found, s.findAfterCuts(text), s.findByDigest(text))
}

// hide returns text as valid UTF-8, without any secret.
func (s *secrets) hide(text string) string {
	found := s.find(text)
	if strings.ContainsAny(text, "%+") {
		plain, offsets := unescape(text)
		for _, f := range s.find(plain) {
			found = append(found, span{offsets[f.start], offsets[f.end]})
		}
	}
	slices.SortFunc(found, func(a, b span) int { return a.start - b.start })
	var out strings.Builder
	done := 0
	for _, f := range found {
		if f.start >= done {
			out.WriteString(text[done:f.start] + "[secret]")
		}
		done = max(done, f.end)
	}
	return printable.UTF8(out.String() + text[done:])
}
