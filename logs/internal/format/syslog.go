package format

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Syslog is the format of RFC 5424, RFC 3164, the files that syslog daemons
// write, and the variants that network devices send. A part of the header is
// extracted only where the text has that part's shape. Everything else stays in
// the message.
//
// The members are time, facility, level, host, app, pid, msgid and message,
// ID.NAME for each parameter of the structured data, and the members that
// syslog_devices.go describes.
//
// The parsers of leodido/go-syslog are not used, because they follow the RFCs
// strictly: even in best-effort mode, they drop the message or misread the
// header of most of the devices in this package's tests.
type Syslog struct{}

var (
	severities = strings.Fields("emerg alert crit err warning notice info debug")
	facilities = strings.Fields("kern user mail daemon auth syslog lpr news uucp cron authpriv ftp ntp audit alert clock " +
		"local0 local1 local2 local3 local4 local5 local6 local7")

	syslogEnd, blankClass = classOf(" \r\n\x00"), classOf(" \t")
)

// Split implements Format.
func (Syslog) Split(dst []Member, text string) ([]Member, error) {
	r := syslogReader{members: dst, rest: withoutOctetCount(syslogEnd.trimEnd(text))}
	if err := r.readHeader(); err != nil {
		return dst, fmt.Errorf("the record is not syslog: %w", err)
	}
	return append(r.members, Member{Name: "message", Value: strings.TrimPrefix(r.rest, "\ufeff")}), nil
}

// Names implements Format.
func (Syslog) Names() ([]string, bool) { return nil, false }

func (Syslog) stamps() []Stamp { return []Stamp{{Member: "time", Layout: "syslog"}} }

// withoutOctetCount removes the length that RFC 6587 puts before a message on TCP.
func withoutOctetCount(text string) string {
	if n := digitClass.span(text); n > 0 && strings.HasPrefix(text[n:], " <") {
		return text[n+1:]
	}
	return text
}

// A syslogReader consumes a record's header from the left, and leaves the
// message in rest. To backtrack, parse with a copy and assign it back on
// success.
type syslogReader struct {
	members     []Member
	rest        string
	hasPriority bool
}

// add appends a member, unless its value is empty.
func (r *syslogReader) add(name, value string) {
	if value != "" {
		r.members = append(r.members, Member{Name: name, Value: value})
	}
}

// skip consumes n bytes, and the spaces after them.
func (r *syslogReader) skip(n int) { r.rest = r.rest[n+blankClass.span(r.rest[n:]):] }

// cutWord returns the text before the first space or line end of s, and the text after that and any further spaces.
func cutWord(s string) (word, rest string) {
	n := 0
	for n < len(s) && s[n] > ' ' {
		n++
	}
	return s[:n], s[n+blankClass.span(s[n:]):]
}

var errNoHeader = errors.New(`it does not begin with a time such as "Oct 11 22:14:15" or "2003-10-11T22:14:15Z"`)

func (r *syslogReader) readHeader() error {
	if strings.HasPrefix(r.rest, "<") {
		number, _, closed := strings.Cut(r.rest[1:], ">")
		if !closed || !r.addPriority(number) {
			return errors.New("its priority is not from <0> to <191>")
		}
		r.skip(len(number) + len("<>"))
	}
	if strings.HasPrefix(r.rest, "1 ") {
		if done, err := r.read5424(); done {
			return err
		}
	}
	switch {
	case r.read3164(), r.takeCiscoHeader("time", "host"), r.takeKeyedHeader():
	case r.hasPriority:
		r.readUndated()
	case !isJournalNote(r.rest) && !hasRouterOSTopics(r.rest):
		return errNoHeader
	}
	return nil
}

// addPriority adds the facility and the level that a priority number encodes,
// and reports whether the number is valid.
func (r *syslogReader) addPriority(number string) bool {
	priority, err := strconv.ParseUint(number, 10, 8)
	if err != nil || int(priority/8) >= len(facilities) {
		return false
	}
	r.setPriority(facilities[priority/8], severities[priority%8])
	return true
}

// setPriority adds a facility and a level, unless the record has given them already.
func (r *syslogReader) setPriority(facility, level string) {
	if !r.hasPriority {
		r.add("facility", facility)
		r.add("level", level)
	}
	r.hasPriority = true
}

var severityAliases = map[string]string{"panic": "emerg", "critical": "crit", "error": "err", "warn": "warning"}

// severity returns the standard name of a severity, or "" if word is not a severity.
func severity(word string) string {
	if slices.Contains(severities, word) {
		return word
	}
	return severityAliases[word]
}
