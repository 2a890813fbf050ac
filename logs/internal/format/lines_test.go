package format

import (
	"encoding/csv"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

var syslogCases = map[string]string{
	"<34>Oct 11 22:14:15 web1 su: 'su root' failed: x\n": "facility=auth|level=crit|time=Oct 11 22:14:15|host=web1|app=su|" +
		"message='su root' failed: x",
	"Jun  9 06:06:20 web1 sshd(pam_unix)[19939]: a\nb": "time=Jun  9 06:06:20|host=web1|app=sshd(pam_unix)|pid=19939|message=a\nb",
	"<0>Jun 09 06:06:20 cron[7]: local\x00":            "facility=kern|level=emerg|time=Jun 09 06:06:20|app=cron|pid=7|message=local",
	"Jul  1 09:00:55 mac Google Chrome[88]: x":         "time=Jul  1 09:00:55|host=mac|app=Google Chrome|pid=88|message=x",
	"Jul  1 09:00:55 fe80:: last message repeated: 2":  "time=Jul  1 09:00:55|host=fe80::|message=last message repeated: 2",
	"2026-03-14T09:02:11.5+08:00 web1 kernel: [1.2] x": "time=2026-03-14T09:02:11.5+08:00|host=web1|app=kernel|message=[1.2] x",

	"<191>1 2026-03-14T09:02:11Z web1 shop 41 ID7 - \ufeff航班": "facility=local7|level=debug|time=2026-03-14T09:02:11Z|" +
		"host=web1|app=shop|pid=41|msgid=ID7|message=航班",
	`<13>1 - - - - - [a@1 p="x\"\]\\ \n" q=""][origin ip="1" ip="2"][e] [not data]`: `facility=user|level=notice|` +
		`a@1.p=x"]\ \n|a@1.q=|origin.ip=1|origin.ip.2=2|message=[not data]`,
	"<13>1 - - - - - -": "facility=user|level=notice|message=",

	"<192>Oct 11 22:14:15 h a: m": "error: priority",
	"hello":                       "error: does not begin with a time",
	"<13>1 - host":                "error: breaks off at the host",
	"<13>1 - - - - - message":     "error: structured data",
	`<13>1 - - - - - [a b="c]`:    "error: structured data",
}

func TestSyslog(t *testing.T) {
	for text, want := range syslogCases {
		expect(t, Syslog{}, text, want)
	}
	expect(t, Syslog{}, "<13>1 - - - - - [a"+strings.Repeat(` b=""`, MaxMembers+1)+"]", "error: more than 10000 parameters")
}

func FuzzSyslog(f *testing.F) {
	for text := range syslogCases {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if utf8.ValidString(text) {
			checkMembers(t, Syslog{}, text)
		}
	})
}

func TestDelimited(t *testing.T) {
	columns := []string{"a", "-", "c"}
	plain, double := Delimited{Separator: "|", Columns: columns}, Delimited{Separator: "||", Columns: columns}
	quoted := Delimited{Separator: ",", Columns: columns, Quoted: true}

	expect(t, plain, "\"1|2|\r\n", `a="1|c=`)
	expect(t, plain, "1|2", "error: has 2 columns and the source has 3")
	expect(t, plain, "1|2|3|4", "error: has 4 columns")
	expect(t, double, "1||||3", "a=1|c=3")
	expect(t, double, "1|||2||3", "error: in column 1 of the record, a value ends or begins with a part of the separator")
	expect(t, Delimited{Separator: " ", Columns: columns, Rest: true}, "1 2 3 4", "a=1|c=3 4")
	expect(t, quoted, `"1,""x""","",3"`, `a=1,"x"|c=3"`)
	expect(t, quoted, `1 , 2, " 3" `, "a=1|c= 3")
	expect(t, quoted, `1,"2,3`, "error: in column 2 of the record, a quoted value is not closed")
	expect(t, quoted, `"1"x,2,3`, "error: text follows its closing quote")
}

// FuzzDelimited checks that values either come back as they were joined, or are refused.
func FuzzDelimited(f *testing.F) {
	f.Add("#CS#", "a#CS", "CS#b", "c")
	f.Add(",", `"a`, "b,\n", "")
	f.Add(",", " a ", "b ", "c d")
	f.Fuzz(func(t *testing.T, separator, a, b, c string) {
		values := []string{a, b, c}
		text := strings.Join(values, separator)
		if separator == "" || !utf8.ValidString(separator) || slices.ContainsFunc(values, func(s string) bool { return !utf8.ValidString(s) }) {
			return
		}
		format, want := Delimited{Separator: separator, Columns: []string{"a", "b", "c"}}, "a="+a+"|b="+b+"|c="+c
		checkMembers(t, Delimited{Separator: separator, Columns: format.Columns, Quoted: true, Rest: true, FromNginx: true}, text)

		written, read := make([]string, len(values)), make([]string, len(values))
		for i, value := range values {
			var cell strings.Builder
			if err := csv.NewWriter(&cell).WriteAll([][]string{{value}}); err != nil {
				t.Fatal(err)
			}
			if written[i] = strings.TrimSuffix(cell.String(), "\n"); written[i] == value { // it is bare
				value = strings.Trim(value, " ")
			}
			read[i] = format.Columns[i] + "=" + value
		}
		expect(t, Delimited{Separator: ",", Columns: format.Columns, Quoted: true},
			strings.Join(written, ",")+"\n", strings.Join(read, "|"))

		format.Separator = "#CS#"
		text = strings.Join(values, format.Separator)
		if got := show(format, text); got != want && !strings.HasPrefix(got, "error: ") && trimLineEnd(text) == text {
			t.Fatalf("%q is read as %q", text, got)
		}
	})
}
