package format

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Syslog is the format of RFC 5424, of RFC 3164, and of the files that syslog daemons write, which are like the latter
// without the priority and may have an ISO 8601 time.
//
// The members are time, facility, level, host, app, pid, msgid and message, and ID.NAME for each parameter of the
// structured data.
type Syslog struct{}

var (
	severities = strings.Fields("emerg alert crit err warning notice info debug")
	facilities = strings.Fields("kern user mail daemon auth syslog lpr news uucp cron authpriv ftp ntp audit alert clock " +
		"local0 local1 local2 local3 local4 local5 local6 local7")

	scanSyslogTime = mustTimeShape("syslog")
)

// Split implements Format.
func (Syslog) Split(dst []Member, text string) ([]Member, error) {
	members, rest, err := splitPriority(dst, trimEnd(strings.TrimRight(text, "\x00")))
	if err == nil {
		if header, modern := strings.CutPrefix(rest, "1 "); modern {
			members, err = split5424(members, header)
		} else {
			members, err = split3164(members, rest)
		}
	}
	if err != nil {
		return dst, fmt.Errorf("the record is not syslog: %w", err)
	}
	return members, nil
}

// Names implements Format.
func (Syslog) Names() ([]string, bool) { return nil, false }

func (Syslog) stamps() []Stamp { return []Stamp{{Member: "time", Layout: "syslog"}} }

func splitPriority(dst []Member, text string) (_ []Member, rest string, _ error) {
	if !strings.HasPrefix(text, "<") {
		return dst, text, nil
	}
	number, rest, closed := strings.Cut(text[1:], ">")
	priority, err := strconv.ParseUint(number, 10, 8)
	if !closed || err != nil || int(priority/8) >= len(facilities) {
		return dst, "", errors.New("its priority is not from <0> to <191>")
	}
	return append(dst,
		Member{Name: "facility", Value: facilities[priority/8]}, Member{Name: "level", Value: severities[priority%8]}), rest, nil
}

// split3164 reads "Oct 11 22:14:15 host app[pid]: message". A local sender leaves out the host, and some the tag.
func split3164(dst []Member, text string) ([]Member, error) {
	n := scanSyslogTime(text)
	if n < 0 || n < len(text) && text[n] != ' ' {
		return dst, errors.New(`it does not begin with a time such as "Oct 11 22:14:15" or "2003-10-11T22:14:15Z"`)
	}
	dst, text = append(dst, Member{Name: "time", Value: text[:n]}), strings.TrimLeft(text[n:], " ")

	if host, rest, _ := strings.Cut(text, " "); host != "" && (!strings.HasSuffix(host, ":") || strings.HasSuffix(host, "::")) {
		dst, text = append(dst, Member{Name: "host", Value: host}), strings.TrimLeft(rest, " ")
	}
	if app, pid, rest, ok := cutTag(text); ok {
		if dst, text = append(dst, Member{Name: "app", Value: app}), rest; pid != "" {
			dst = append(dst, Member{Name: "pid", Value: pid})
		}
	}
	return append(dst, Member{Name: "message", Value: text}), nil
}

// cutTag reads "app: " or "app[pid]: ". The name may have spaces if a pid follows, as on macOS.
func cutTag(text string) (app, pid, rest string, ok bool) {
	tag, rest, ok := strings.Cut(text, ":")
	if name, inside, bracket := strings.Cut(tag, "["); bracket {
		pid, closed := strings.CutSuffix(inside, "]")
		ok = ok && closed && name != "" && len(name) <= 48 && pid != "" && digitClass.span(pid) == len(pid)
		return name, pid, strings.TrimPrefix(rest, " "), ok
	}
	ok = ok && tag != "" && !strings.Contains(tag, " ") && !strings.HasPrefix(rest, "//")
	return tag, "", strings.TrimPrefix(rest, " "), ok
}

// split5424 reads what follows the version. A "-" stands for a value that is missing.
func split5424(dst []Member, text string) (_ []Member, err error) {
	for _, name := range [...]string{"time", "host", "app", "pid", "msgid"} {
		value, rest, ok := strings.Cut(text, " ")
		if !ok || value == "" {
			return dst, fmt.Errorf("its RFC 5424 header breaks off at the %s", name)
		}
		if text = rest; value != "-" {
			dst = append(dst, Member{Name: name, Value: value})
		}
	}
	if rest, none := strings.CutPrefix(text, "-"); none {
		text = rest
	} else if dst, text, err = splitStructuredData(dst, text); err != nil {
		return dst, err
	}
	if text != "" && text[0] != ' ' {
		return dst, errStructuredData
	}
	return append(dst, Member{Name: "message", Value: strings.TrimPrefix(strings.TrimPrefix(text, " "), "\ufeff")}), nil
}

var (
	errStructuredData = errors.New(`its structured data is neither "-" nor like [id name="value"]`)
	parameterUnquoter = strings.NewReplacer(`\"`, `"`, `\\`, `\`, `\]`, `]`)
)

// splitStructuredData reads one or more of [id name="value" …]. A name may repeat: the second is ID.NAME.2.
func splitStructuredData(dst []Member, text string) (_ []Member, rest string, _ error) {
	const maxName = 128 // the RFC allows 32. Each member repeats its id, so there must be some limit.
	seen := map[string]int{}
	for first, limit := true, len(dst)+MaxMembers; first || strings.HasPrefix(text, "["); first = false {
		n := strings.IndexAny(text, " ]")
		if n < 2 || n > maxName || text[0] != '[' {
			return dst, "", errStructuredData
		}
		id := text[1:n]
		for text = text[n:]; strings.HasPrefix(text, " "); {
			name, quoted, ok := strings.Cut(text[1:], `="`)
			end := bareQuote(quoted)
			if !ok || name == "" || strings.ContainsAny(name, ` ]"`) || end == len(quoted) {
				return dst, "", errStructuredData
			}
			name = id + "." + name
			if seen[name]++; seen[name] > 1 {
				name += "." + strconv.Itoa(seen[name])
			}
			dst, text = append(dst, Member{Name: name, Value: parameterUnquoter.Replace(quoted[:end])}), quoted[end+1:]
			if len(dst) > limit {
				return dst, "", fmt.Errorf("its structured data has more than %d parameters", MaxMembers)
			}
		}
		if !strings.HasPrefix(text, "]") {
			return dst, "", errStructuredData
		}
		text = text[1:]
	}
	return dst, text, nil
}
