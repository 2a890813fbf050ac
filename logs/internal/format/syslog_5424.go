package format

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// read5424 reads a header that begins with the version, "1 ". It returns false
// if the rest is not an RFC 5424 header. In that case it has still consumed the
// version if a time follows it.
func (r *syslogReader) read5424() (done bool, _ error) {
	const shortestTime = len("20260309")
	text := r.rest[len("1 "):]
	stamp, _ := cutWord(text)
	n := scanSyslogTime(text)
	dated := n > 0 && (n == len(text) || text[n] == ' ')
	if dated {
		stamp = text[:n]
	} else if stamp != "-" && (len(stamp) < shortestTime || !digitClass[stamp[0]]) {
		return false, nil
	}

	c := *r
	c.rest = text[len(stamp):]
	c.addField("time", stamp)
	var fields [4]string
	whole := true
	for i, name := range [...]string{"host", "app", "pid", "msgid"} {
		after, spaced := strings.CutPrefix(c.rest, " ")
		fields[i], _ = cutWord(after)
		whole = whole && spaced && fields[i] != ""
		c.addField(name, fields[i])
		c.rest = after[len(fields[i]):]
	}
	c.rest = strings.TrimPrefix(c.rest, " ")
	hasData, err := c.takeStructuredData()

	// Heroku and others leave out the structured data. Meraki and others put the version before a header of RFC 3164.
	app, pid, msgid := fields[1], fields[2], fields[3]
	likeID := (pid == "-" || digitClass.span(pid) == len(pid)) && strings.ToUpper(msgid) == msgid
	likely := (msgid == "-" || likeID) && !strings.HasSuffix(app, ":")
	switch {
	case whole && (hasData || likely):
		*r = c
		return true, err
	case dated:
		r.rest = text
	case stamp == "-":
		return true, errors.New("its RFC 5424 header lacks one of the host, app, pid and msgid")
	}
	return false, nil
}

// addField adds a field of the header. A "-" stands for one that is missing.
func (r *syslogReader) addField(name, value string) {
	if value != "-" {
		r.add(name, value)
	}
}

var (
	errTooManyParameters = fmt.Errorf("its structured data has more than %d parameters", MaxMembers)
	parameterUnquoter    = strings.NewReplacer(`\"`, `"`, `\\`, `\`, `\]`, `]`)
)

// takeStructuredData consumes a "-" or one or more elements [id name="value"
// …], and reports whether it found either. Text that only looks like an
// element, such as a leading "[req-7f3a]", stays in the message.
func (r *syslogReader) takeStructuredData() (found bool, _ error) {
	if r.rest == "-" || strings.HasPrefix(r.rest, "- ") {
		r.rest = strings.TrimPrefix(r.rest[1:], " ")
		return true, nil
	}
	if !strings.HasPrefix(r.rest, "[") {
		return false, nil
	}
	seen, limit := map[string]int{}, len(r.members)+MaxMembers
	for strings.HasPrefix(r.rest, "[") {
		members, rest, ok := cutElement(r.members, r.rest, seen, limit)
		if len(members) > limit {
			return true, errTooManyParameters
		}
		if !ok || !found && isBracketedWord(r.rest[:len(r.rest)-len(rest)]) {
			break
		}
		r.members, r.rest, found = members, rest, true
	}
	if found {
		r.rest = strings.TrimPrefix(r.rest, " ")
	}
	return found, nil
}

// isBracketedWord reports whether an element has no parameter, and no
// enterprise number in its id.
func isBracketedWord(element string) bool {
	_, number, _ := strings.Cut(element, "@")
	return !strings.Contains(element, " ") && digitClass.span(number) == 0
}

// cutElement appends the parameters of the [id name="value" …] that text begins with, or the id alone if it has none.
// A name may repeat: the second is ID.NAME.2. It stops if there are more members than limit.
func cutElement(dst []Member, text string, seen map[string]int, limit int) (_ []Member, rest string, ok bool) {
	const maxName = 128 // the RFC allows 32. Each member repeats its id, so there must be some limit.
	n := strings.IndexAny(text, " ]")
	if n < 2 || n > maxName {
		return dst, "", false
	}
	id := text[1:n]
	if text[n] == ']' {
		return append(dst, Member{Name: id}), text[n+1:], true
	}
	for text = text[n:]; strings.HasPrefix(text, " ") && len(dst) <= limit; {
		name, quoted, ok := strings.Cut(text[1:], `="`)
		end := bareQuote(quoted)
		if !ok || name == "" || strings.ContainsAny(name, ` ]"`) || end == len(quoted) {
			return dst, "", false
		}
		name = id + "." + name
		seen[name]++
		if seen[name] > 1 {
			name += "." + strconv.Itoa(seen[name])
		}
		dst, text = append(dst, Member{Name: name, Value: parameterUnquoter.Replace(quoted[:end])}), quoted[end+1:]
	}
	rest, ok = strings.CutPrefix(text, "]")
	return dst, rest, ok
}
