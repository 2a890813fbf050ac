package format

import (
	"regexp"
	"slices"
	"strings"
)

var (
	scanSyslogTime = mustTimeShape("syslog")

	weekdays = strings.Fields("Mon Tue Wed Thu Fri Sat Sun")
	// zoneNames lists the abbreviations that are taken for a zone where a host could stand.
	zoneNames = strings.Fields("ACDT ACST ADT AEDT AEST AKDT AKST ART AST AWST BRT BST CAT CDT CEDT CEST CET CST EAT EDT " +
		"EEST EET EST HKT HST ICT IDT IST JST KST MDT MEST MESZ MET MEZ MSK MST NDT NST NZDT NZST PDT PHT PKT PST SAST " +
		"SGT WAT WEST WET WIB")
	offsetZone = regexp.MustCompile(`^((UTC|GMT)([-+]\d\d?(:?\d\d)?)?|[-+]\d\d(:?\d\d)?)$`)
)

// A syslogStamp says how a header's time was written, which tells what can follow it.
type syslogStamp struct {
	weekday bool // a weekday preceded the time
	colon   bool // a colon followed the time
}

// takeTime consumes a time, if one is next, and adds it as the named member.
// cisco says that the header is known to be Cisco's.
func (r *syslogReader) takeTime(name string, cisco bool) (stamp syslogStamp, ok bool) {
	s := r.rest
	if s != "" && (s[0] == '*' || s[0] == '.') { // Cisco's marks of a clock that is not set, or has lost its server
		s, cisco = s[1:], true
	}
	n := scanSyslogTime(s)
	if n < 0 && len(s) > 3 && s[3] == ' ' && slices.Contains(weekdays, s[:3]) {
		s, stamp.weekday = s[4:], true
		n = scanSyslogTime(s)
	}
	if n < 0 || n < len(s) && s[n] != ' ' && s[n] != '\t' && s[n] != ':' {
		return stamp, false
	}
	date, clock, hasClock := strings.Cut(s[:n], ":")
	if !hasClock && strings.HasPrefix(date, "1") { // an epoch of our own era
		clock = "Z"
	} else if !hasClock && !strings.Contains(date, "T") {
		return stamp, false
	}

	word, after := wordAfterTime(s[n:])
	yearFollows := isYear(word) && !hasYear(date) && (cisco || stamp.weekday || continuesAsHeader(after))
	if yearFollows {
		n += 1 + len(word)
		word, after = wordAfterTime(s[n:])
	}
	end := n
	if isZone(word, after) && !strings.ContainsAny(clock, "Z+-") {
		n += 1 + len(word)
		if year, _ := wordAfterTime(s[n:]); isYear(year) && !yearFollows && !hasYear(date) {
			n += 1 + len(year)
		}
		end = n
	} else if cisco && word != "" && strings.HasPrefix(after, ":") && wordClass.span(word) == len(word) {
		end += 1 + len(word) // a zone name that the device's operator made up; the source's zone applies
	}
	r.add(name, s[:n])
	r.rest = s
	r.skip(end)
	if next, _ := cutWord(r.rest); next == ":" || strings.HasPrefix(s[end:], ":") {
		stamp.colon = true
		r.skip(1)
	}
	return stamp, true
}

// wordAfterTime returns the word after one space at the start of s, without a
// final colon, and the text after the word. It returns "" for a word that
// begins with a lower-case letter.
func wordAfterTime(s string) (word, after string) {
	if !strings.HasPrefix(s, " ") || len(s) > 1 && s[1] >= 'a' { // the usual case: a host follows the time
		return "", s
	}
	word, _ = cutWord(s[1:])
	word = strings.TrimSuffix(word, ":")
	return word, s[1+len(word):]
}

func isYear(word string) bool {
	return len(word) == 4 && digitClass.span(word) == 4 && word >= "1970" && word < "2100"
}

// continuesAsHeader reports whether the text after a number shows that the
// number is a year, and not the start of a message such as "2000 packets
// dropped". The text must begin with a zone, a tag, or a host that either is
// not a plain word or has a tag after it.
func continuesAsHeader(after string) bool {
	if after == "" || after[0] == ':' {
		return true
	}
	after = strings.TrimLeft(after, " \t")
	word, rest := cutWord(after)
	if t, tagged := cutTag(after); tagged && !strings.Contains(t.app, " ") {
		return true
	}
	return isZone(word, rest) || hasCertainTag(rest) || beginsWithTag(rest) && !strings.HasSuffix(word, "s") ||
		isHost(word) && strings.ContainsAny(strings.TrimRight(word, "."), digits+".-:")
}

// hasYear reports whether the text of a time before its first colon has a year.
func hasYear(date string) bool {
	for i := range len(date) {
		if digitClass.span(date[i:]) >= 4 {
			return true
		}
	}
	return false
}

// isZone reports whether the word after a time is its zone. A word such as CAT
// is a host if a tag follows it.
func isZone(word, after string) bool {
	switch {
	case len(word) < 3 || !capitalClass[word[0]] && word[0] != '+' && word[0] != '-':
		return false
	case word[0] == '+' || word[0] == '-' || strings.HasPrefix(word, "UTC") || strings.HasPrefix(word, "GMT"):
		return offsetZone.MatchString(word)
	case len(word) > 4 || !slices.Contains(zoneNames, word):
		return false
	}
	after = strings.TrimLeft(after, " ")
	t, tagged := cutTag(after)
	return !tagged || isMnemonic(after) || strings.Contains(t.app, " ")
}
