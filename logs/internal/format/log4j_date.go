package format

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/topo/topo/logs/internal/logtime"
)

// dateLayouts maps Log4j's named date formats to their layouts. The names that
// begin with ISO8601 or DEFAULT are all ISO 8601, and are not listed.
var dateLayouts = map[string]string{
	"ABSOLUTE": "HH:mm:ss,SSS", "ABSOLUTE_MICROS": "HH:mm:ss,SSSSSS", "ABSOLUTE_NANOS": "HH:mm:ss,SSSSSSSSS",
	"ABSOLUTE_PERIOD": "HH:mm:ss.SSS", "DATE": "dd MMM yyyy HH:mm:ss,SSS", "DATE_PERIOD": "dd MMM yyyy HH:mm:ss.SSS",
	"COMPACT": "yyyyMMddHHmmssSSS", "UNIX": "epoch_s", "UNIX_MILLIS": "epoch_ms",
}

// logbackDate matches Logback's options of %d: a layout, in quotes if it has a comma, and a zone.
var logbackDate = regexp.MustCompile(`^(?:"(.*)"|(.*?))(?:, *"?(UTC|GMT[-+:\d]*|[A-Z]\w+/[\w/+-]+)"?)?$`)

func (f *Log4j) convertDate(c conversion) (err error) {
	m := logbackDate.FindStringSubmatch(strings.ReplaceAll(strings.TrimSpace(c.option(0)), "\n", " "))
	stamp, zone := Stamp{Member: "time", Layout: m[1] + m[2]}, m[3]+c.option(1)
	switch name := strings.ToUpper(stamp.Layout); {
	case name == "" || strings.HasPrefix(name, "ISO8601") || strings.HasPrefix(name, "DEFAULT"):
		stamp.Layout, stamp.Zoneless = "iso8601", !strings.Contains(name, "OFFSET")
	case dateLayouts[name] != "":
		stamp.Layout = dateLayouts[name]
	}
	if zone != "" {
		if stamp.Zone, err = logtime.Zone(zone); err != nil {
			return err
		}
	}

	p := c.part
	if n := len(f.parts); len(f.times) == 1 && n >= 2 && f.parts[n-2].name == "time" && f.parts[n-1].kind == literal {
		// "%d{yyyy-MM-dd} %d{HH:mm:ss}" is one time.
		between := f.parts[n-1].text
		joined := f.times[0].Layout + "'" + strings.ReplaceAll(between, "'", "''") + "'" + stamp.Layout
		if _, err := timeShape(joined); err == nil {
			p.text, stamp.Layout = f.parts[n-2].text+between+p.text, joined
			f.parts, f.times = f.parts[:n-2], nil
		}
	}
	if len(f.times) > 0 {
		stamp.Member += "_" + strconv.Itoa(len(f.times)+1)
	}
	if p.scan, err = timeShape(stamp.Layout); err != nil {
		// What was written by hh or YYYY would be misread by HH or yyyy.
		return fmt.Errorf("%w. Make that change in the application first, and read by it only what is written afterwards", err)
	}
	p.kind, p.name, f.times = shaped, stamp.Member, append(f.times, stamp)
	return f.add(p)
}

// unquotedMillis matches a date such as %d{HH:mm:ss,SSS}, in which Logback
// reads SSS as the name of a time zone. There is no such zone, so Logback 1.2
// writes the time in GMT without milliseconds, and later releases fail to
// start.
var unquotedMillis = regexp.MustCompile(`(%d(?:ate)?\{[^{}",]*ss),SSS\}`)

// millisHint returns advice for a record that fails to match only because of
// unquotedMillis, or else "".
func (f *Log4j) millisHint(text string) string {
	if f.withoutMillis == nil {
		return ""
	}
	if _, _, err := f.withoutMillis.split(nil, trailingSpace.trimEnd(text)); err != nil {
		return ""
	}
	return " (its time has no milliseconds. If Logback wrote it, it is in GMT: write }{GMT} in place of ,SSS})"
}
