package format

import (
	"net/netip"
	"strings"
	"unicode/utf8"
)

// read3164 reads "Oct 11 22:14:15 host app[pid]: ", if the text begins with a time. A local sender leaves out the host,
// and some the tag.
func (r *syslogReader) read3164() bool {
	stamp, ok := r.takeTime("time", false)
	if !ok {
		return false
	}
	r.takeStoredPriority(stamp.weekday)
	if stamp.colon {
		r.takeCertainHost()
	} else {
		r.takeHost()
	}
	r.takeAfterHost()
	return true
}

// readUndated reads a record that has a priority and no time. RFC 3164 (4.3.2)
// treats all of it as the message, so a host or a tag is extracted only if it
// cannot be the start of a sentence.
func (r *syslogReader) readUndated() {
	if r.takeCertainHost() || hasCertainTag(r.rest) {
		r.takeAfterHost()
	}
}

// takeAfterHost consumes the tag, and what devices and relays put before it.
func (r *syslogReader) takeAfterHost() {
	if r.rest != "" && (r.rest[0] == ':' || digitClass[r.rest[0]]) && r.takeCiscoHeader("device_time", "device") {
		return
	}
	if t, ok := cutTag(r.rest); ok && !strings.Contains(t.app, " ") { // the usual case
		r.takeTag(t)
		return
	}
	r.takeNamedPriority()
	r.takeUniFiDevice()
	if strings.HasPrefix(r.rest, ": ") { // an empty tag
		r.skip(1)
	}
	if t, ok := cutTag(r.rest); ok {
		r.takeTag(t)
	}
}

var hostClass = classOf(wordBytes + ".-@/").orNonASCII() // a relay may write source@first/second

// isHost reports whether word has the shape of a host's name or address.
func isHost(word string) bool {
	if n := hostClass.span(word); n == len(word) {
		return n > 0 && (wordClass[word[0]] || word[0] >= utf8.RuneSelf)
	}
	if !strings.Contains(word, ":") {
		return word == "(none)" // Linux's name for a host that has none
	}
	_, err := netip.ParseAddr(strings.Trim(word, "[]"))
	return err == nil
}

// takeHost consumes the next word if it can be a host.
func (r *syslogReader) takeHost() bool {
	host, rest := cutWord(r.rest)
	if name, colon := strings.CutSuffix(host, ":"); colon && isMnemonic(rest) && !strings.HasSuffix(name, ":") {
		host = name
	}
	switch {
	case host == "-" && rest != "":
	case !isHost(host) || strings.HasPrefix(r.rest, "last message repeated"):
		return false
	case digitClass.span(host) == len(host) && !beginsWithTag(rest): // a count, as in "12 packets dropped"
		return false
	default:
		r.add("host", host)
	}
	if again, ok := strings.CutPrefix(rest, host); ok && strings.HasPrefix(again, " ") && beginsWithTag(again[1:]) {
		rest = again[1:] // UniFi's consoles write the host twice
	}
	r.rest = rest
	return true
}

// takeCertainHost is like takeHost, for a header that seldom has a host. The
// word counts as a host only if the text after it confirms that.
func (r *syslogReader) takeCertainHost() bool {
	_, rest := cutWord(r.rest)
	next, _ := cutWord(rest)
	return (hasCertainTag(rest) || uniFiDevice(next) != "") && r.takeHost()
}

// A tag names the program that wrote a record.
type tag struct {
	app, pid string
	length   int // with its colon
}

func (r *syslogReader) takeTag(t tag) {
	r.add("app", t.app)
	if strings.HasPrefix(t.app, "%%") { // Huawei counts its records there
		r.add("sequence", t.pid)
	} else if t.pid != "-" {
		r.add("pid", t.pid)
	}
	r.rest = strings.TrimPrefix(r.rest[t.length:], " ")
}

func beginsWithTag(s string) bool {
	_, ok := cutTag(s)
	return ok
}

// hasCertainTag reports whether s begins with a tag that cannot be the first
// word of a message. "Warning:" could be either.
func hasCertainTag(s string) bool {
	t, ok := cutTag(s)
	return ok && (isMnemonic(s) || t.pid != "" && s[t.length-1] == ':' && !strings.Contains(t.app, " "))
}

var (
	// A tag may be a path, an image such as registry/shop:1.4, "sshd(pam_unix)", or the "gdm-password]" of GNOME.
	tagClass    = classOf(wordBytes + "./-:@%()+~$#]")
	appClass    = classOf(wordBytes + "./-:@%()+~$#] ").orNonASCII()
	pidClass    = classOf(wordBytes + ".-")
	letterClass = classOf(letters)
)

// cutTag reads the "app[pid]: " or "app: " that s begins with.
func cutTag(s string) (tag, bool) {
	if t, ok := cutTagWithPID(s); ok {
		return t, true
	}
	word, after := cutWord(s)
	name, text, colon := strings.Cut(word, ":")
	if isMnemonic(s) {
		if !colon && strings.HasPrefix(after, ":") { // IOS XR has a space before the colon
			return tag{app: name, length: len(s) - len(after) + 1}, true
		}
		return tag{app: name, length: len(name) + 1}, colon
	}
	if whole, ends := strings.CutSuffix(word, ":"); ends && isAppName(whole) {
		return tag{app: whole, length: len(word)}, !isEventFormat(whole, after)
	}
	// With no space after its colon, a tag looks like a URL, a drive, an address with a port, or a MAC address.
	ok := text != "" && len(name) > 1 && isAppName(name) && !strings.Contains(`/\`+digits, text[:1]) &&
		(closers[text[0]] != 0 || !strings.Contains(text, ":"))
	return tag{app: name, length: len(name) + 1}, ok
}

// isAppName reports whether name can be a tag by itself, with no pid after it.
func isAppName(name string) bool {
	return tagClass.span(name) == len(name) && strings.ContainsAny(name, letters) && name[0] != '@' && name[0] != ':' &&
		!strings.Contains(name, "://") && strings.Count(name, ":") <= 2
}

// isEventFormat reports whether the apparent tag is really the start of a
// "CEF:0|" or "LEEF:1.0|" message, into which a relay has put a space.
func isEventFormat(name, after string) bool {
	return (name == "CEF" || name == "LEEF") && strings.HasPrefix(after[numberClass.span(after):], "|")
}

// cutTagWithPID reads "app[pid]:". The colon may be missing after a number.
func cutTagWithPID(s string) (tag, bool) {
	n := appClass.span(head(s))
	if !strings.HasPrefix(s[n:], "[") {
		return tag{}, false
	}
	t := tag{app: s[:n], pid: s[n+1:][:pidClass.span(head(s[n+1:]))]}
	after, closed := strings.CutPrefix(s[n+1+len(t.pid):], "]")
	after, colon := strings.CutPrefix(after, ":")
	t.length = len(s) - len(after)
	numbered := t.pid != "" && digitClass.span(t.pid) == len(t.pid)
	switch {
	case !closed || strings.HasSuffix(t.app, ":") || strings.Contains(t.app, "://"):
		return t, false
	case strings.Contains(t.app, " "):
		return t, colon && numbered && isTitle(t.app)
	case colon:
		return t, t.app != "" || numbered
	}
	return t, numbered && t.app != "" && !strings.Contains(t.app, ":") && (after == "" || after[0] == ' ')
}

// isTitle reports whether a name with spaces is an application's name, such as
// "Google Chrome" on macOS, and not a sentence.
func isTitle(name string) bool {
	const longest = 48
	first, rest, _ := strings.Cut(name, " ")
	for word := range strings.SplitSeq(rest, " ") {
		if word == "" || letterClass[word[0]] && !capitalClass[word[0]] {
			return false
		}
	}
	return first != "" && len(name) <= longest && !strings.Contains(name, ":")
}
