package format

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// isMnemonic reports whether s begins with the name of a network device's event: Cisco's and Arista's %LINK-3-UPDOWN, or
// Huawei's and H3C's %%01IFNET/4/LINK_STATE.
func isMnemonic(s string) bool {
	if !strings.HasPrefix(s, "%") {
		return false
	}
	name := s[:mnemonicClass.span(head(s))]
	return strings.Count(name, "-") >= 2 || strings.Count(name, "/") >= 2
}

var (
	mnemonicClass = classOf(wordBytes + "%-/")
	ciscoUptime   = regexp.MustCompile(`^(\d\d:\d\d:\d\d(\.\d+)?|\d+[ywd]\d+[wdh]): `)
)

// takeCiscoHeader consumes the labels that Cisco's devices put before their time, each with a colon, and the tag that
// follows. Any of the labels, and the time, may be missing:
//
//	512: core1: 000034: *Mar  9 10:11:12.345 UTC: %LINK-3-UPDOWN:    IOS
//	: 2026 Mar  9 10:11:12 UTC: %ETHPORT-5-IF_UP:                    NX-OS
//	77: pe1 RP/0/RSP0/CPU0:Mar  9 10:11:12.345 : ifmgr[211]:         IOS XR
//
// It adds the members sequence, uptime, node and thread, and the time and the host under the given names.
func (r *syslogReader) takeCiscoHeader(timeName, hostName string) bool {
	const maxLabels = 5
	c, numbers, hosts := *r, 0, 0
	certain := strings.HasPrefix(c.rest, ":") // whether this is certainly a Cisco header, even if no colon follows its time
	if certain {
		c.skip(1)
	}
	for labels := 0; ; labels++ {
		if stamp, dated := c.takeTime(timeName, true); dated {
			if !certain && !stamp.colon {
				return false
			}
			if hosts == 0 && !stamp.colon && hostName == "host" {
				c.takeHost()
			}
			if strings.HasPrefix(c.rest, ": ") {
				c.skip(1)
			}
			break
		}
		if isMnemonic(c.rest) || c.takeUptime(certain) {
			break
		}
		label, _, ok := strings.Cut(head(c.rest), ":")
		host, node, spaced := strings.Cut(label, " ")
		if !spaced && strings.Contains(label, "/") {
			host, node = "", label
		}
		switch {
		case !ok || label == "" || labels == maxLabels:
			return false
		case digitClass.span(label) == len(label):
			if numbers == 2 || digitClass.span(c.rest[len(label)+1:]) > 0 { // a time of day, or an address
				return false
			}
			c.add([...]string{"sequence", "sequence.2"}[numbers], label)
			numbers, certain = numbers+1, true
		case label[0] == '*' && !spaced: // a wireless controller's task
			c.add("thread", label[1:])
		case hosts == 0 && (host == "" || isHost(host)) && (node == "" || strings.Count(node, "/") >= 2 && isHost(node)):
			c.add(hostName, host)
			c.add("node", node)
			hosts++
		default:
			return false
		}
		c.skip(len(label) + 1)
	}
	if t, ok := cutTag(c.rest); ok && hasCertainTag(c.rest) {
		c.takeTag(t)
	}
	*r = c
	return true
}

// takeUptime consumes the time since the device started, which Cisco devices
// write unless they are configured to write the date. Unless the header is
// certainly Cisco's, a mnemonic must follow.
func (r *syslogReader) takeUptime(certain bool) bool {
	written := ciscoUptime.FindString(head(r.rest))
	if written == "" || !certain && !isMnemonic(r.rest[len(written):]) {
		return false
	}
	r.add("uptime", strings.TrimSuffix(written, ": "))
	r.skip(len(written))
	return true
}

// takeKeyedHeader finds the time and the host of a firewall that writes nothing but pairs, as those of Fortinet, Sophos
// and SonicWall do. The pairs stay in the message.
//
//	date=2026-03-09 time=10:11:12 devname="gate1" eventtime=1773047472123456789 tz="+0100" …
func (r *syslogReader) takeKeyedHeader() bool {
	const maxPairs = 24 // the wanted keys come early
	keys := [...]string{"date", "time", "tz", "timezone", "eventtime", "timestamp", "devname"}
	var values [len(keys)]string
	rest := r.rest
	for range maxPairs {
		n := wordClass.span(rest)
		if n == 0 || !strings.HasPrefix(rest[n:], "=") {
			break
		}
		key, text := rest[:n], rest[n+1:]
		value, _ := cutWord(text)
		value, _, _ = strings.Cut(value, ",")
		after := text[len(value):]
		if quoted, ok := strings.CutPrefix(text, `"`); ok {
			value = quoted[:bareQuote(quoted)]
			after = strings.TrimPrefix(quoted[len(value):], `"`)
		}
		if i := slices.Index(keys[:], key); i >= 0 && values[i] == "" {
			values[i] = value
		}
		rest = strings.TrimLeft(after, ", ")
	}

	date, clock, zone, epoch, stamp, host := values[0], values[1], cmp.Or(values[2], values[3]), values[4], values[5], values[6]
	const epochSeconds = 10 // digits
	switch {
	case date != "" && clock != "" && zone == "" && len(epoch) >= epochSeconds && digitClass.span(epoch) == len(epoch):
		stamp = epoch[:epochSeconds] + ".0" // FortiOS 6.0 has no tz
	case date != "" && clock != "":
		stamp = strings.TrimSpace(date + " " + clock + " " + zone)
	case clock != "":
		stamp = clock
	}
	if scanSyslogTime(stamp) < 0 {
		return false
	}
	r.add("time", stamp)
	r.add("host", host)
	return true
}

// takeStoredPriority consumes a priority that a daemon has written after the
// time: ESXi's "In(166)", FreeBSD's "<daemon.info>", or OpenWrt's
// "daemon.info". The last form could be a host, so it counts only if the time
// began with a weekday, as OpenWrt's does.
func (r *syslogReader) takeStoredPriority(weekday bool) {
	if len(r.rest) < len("In(1)") || !weekday && r.rest[0] != '<' && r.rest[2] != '(' {
		return
	}
	word, rest := cutWord(r.rest)
	if len(word) > 3 && word[2] == '(' {
		if number, _, closed := strings.Cut(word[3:], ")"); closed && r.addPriority(number) {
			r.rest = rest
		}
	} else if r.setSelector(strings.Trim(word, "<>")) {
		r.rest = rest
	}
}

// takeNamedPriority consumes a priority that stands between the host and the tag: BusyBox's "daemon.info", or F5's "info".
func (r *syslogReader) takeNamedPriority() {
	word, rest := cutWord(r.rest)
	if r.setSelector(word) {
		r.rest = rest
	} else if level := severity(word); level != "" && hasCertainTag(rest) {
		r.setPriority("", level)
		r.rest = rest
	}
}

// setSelector sets the priority that a word such as "daemon.info" gives, and reports whether it is such a word.
func (r *syslogReader) setSelector(word string) bool {
	facility, name, _ := strings.Cut(word, ".")
	level := severity(name)
	if level == "" || !slices.Contains(facilities, facility) {
		return false
	}
	r.setPriority(facility, level)
	return true
}

// takeUniFiDevice consumes, as the member device, the address, model and firmware that UniFi puts before the tag.
func (r *syslogReader) takeUniFiDevice() {
	word, rest := cutWord(r.rest)
	if device := uniFiDevice(word); device != "" {
		r.add("device", device)
		r.rest = rest
	}
}

// uniFiDevice returns the list in a word such as `02a1b2c3d4e5,U6-Lite-6.5.28:` or `("U7PG2,02a1b2c3d4e5,v3.9")`, or "".
func uniFiDevice(word string) string {
	const addressDigits = 12
	list := strings.Trim(word, `(":)`)
	if list == word || !strings.Contains(list, ",") {
		return ""
	}
	for item := range strings.SplitSeq(list, ",") {
		if len(item) == addressDigits && hexClass.span(item) == addressDigits {
			return list
		}
	}
	return ""
}

// isJournalNote reports whether text is one of the lines that journalctl adds, such as "-- Boot 5f3a --".
func isJournalNote(text string) bool {
	return strings.HasPrefix(text, "-- ") && strings.HasSuffix(text, " --")
}

var topicClass = classOf("abcdefghijklmnopqrstuvwxyz" + digits + ",-")

// hasRouterOSTopics reports whether text begins like "system,info,account". That is all the header that MikroTik sends by
// default.
func hasRouterOSTopics(text string) bool {
	word, _ := cutWord(head(text))
	topics := strings.Split(word, ",")
	return topicClass.span(word) == len(word) && len(topics) > 1 &&
		slices.ContainsFunc(topics[1:], func(topic string) bool { return severity(topic) != "" })
}
