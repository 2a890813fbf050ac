package supervisor

// A worker truncates long texts before the supervisor sees them, and the cut can go through a secret. The remaining
// piece is recognised by the ellipsis or the closing quote beside it. Elsewhere, part of a secret is not hidden,
// because it may be something harmless such as a host name.

import (
	"regexp"
	"strings"

	"github.com/topo/topo/internal/base/printable"
)

const (
	// minPieceBytes is the shortest piece of a secret that is hidden beside a cut.
	minPieceBytes = 3
	// minCutQuotation is the length from which a quoted string may have been truncated by a verb such as %.40q, which
	// leaves no ellipsis.
	minCutQuotation = 40
)

// brokenEnd matches what remains of a character, or of a URL's escape, that a cut has gone through.
var brokenEnd = regexp.MustCompile(`(\x{FFFD}|%[[:xdigit:]]?)$`)

// endsAtCut returns the end of the longest piece of text[start:end] that starts at start and is followed by a cut.
func endsAtCut(text string, start, end int) (int, bool) {
	for at := end; at >= start+minPieceBytes; at-- {
		rest := text[at:]
		gap := strings.Index(rest[:min(len(rest), 2*len(printable.Ellipsis))], printable.Ellipsis)
		if gap == 0 || gap > 0 && brokenEnd.FindString(rest[:gap]) == rest[:gap] {
			return at + gap, true
		}
		if at-start >= minSecretBytes && closesLongQuotation(text, at) {
			return at, true
		}
	}
	return 0, false
}

func closesLongQuotation(text string, at int) bool {
	switch {
	case at < minCutQuotation:
		return false
	case strings.HasPrefix(text[at:], `\"`): // a logger has quoted the whole text again
		return !strings.Contains(text[at-minCutQuotation:at], `"`)
	case !strings.HasPrefix(text[at:], `"`):
		return false
	}
	quoted := text[max(0, at-minCutQuotation-1):at] // one extra byte, in case it escapes the first
	return !strings.Contains(strings.ReplaceAll(quoted, `\"`, "__")[len(quoted)-minCutQuotation:], `"`)
}

// findAfterCuts returns where text has the end of a secret after a cut, or the middle of one between two. The caller holds mu.
func (s *secrets) findAfterCuts(text string) (found []span) {
	if !strings.Contains(text, printable.Ellipsis) {
		return nil
	}
	segments := strings.Split(text, printable.Ellipsis)
	start := len(segments[0]) + len(printable.Ellipsis)
	for i, segment := range segments[1:] {
		if size := s.leadingPiece(segment, i+2 < len(segments)); size > 0 {
			found = append(found, span{start, start + size})
		}
		start += len(segment) + len(printable.Ellipsis)
	}
	return found
}

// leadingPiece returns how many bytes at the start of a segment, which follows a cut, are from a secret.
func (s *secrets) leadingPiece(segment string, cutAgain bool) (size int) {
	piece := strings.TrimPrefix(segment, "\uFFFD")
	if len(piece) < minPieceBytes {
		return 0
	}
	for _, forms := range s.forms {
		for _, form := range forms {
			if cutAgain && strings.Contains(form, piece) {
				return len(segment)
			}
			for n := min(len(form), len(piece)); n >= minPieceBytes; n-- {
				if strings.HasSuffix(form, piece[:n]) {
					size = max(size, len(segment)-len(piece)+n)
					break
				}
			}
		}
	}
	return size
}
