package logtime

import (
	"cmp"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

var reference = time.Date(2027, 1, 3, 10, 0, 0, 0, time.UTC)

func parse(t *testing.T, layout, zoneName, text string) (time.Time, error) {
	t.Helper()
	zone, err := Zone(cmp.Or(zoneName, "UTC"))
	if err != nil {
		t.Fatal(err)
	}
	p, err := New(layout, zone, 0)
	if err != nil {
		t.Fatal(err)
	}
	return p.Parse(text, reference)
}

func TestTimes(t *testing.T) {
	const shanghai, log4j = "Asia/Shanghai", "yyyy-MM-dd HH:mm:ss,SSS"
	for _, c := range []struct{ layout, zone, text, want string }{
		{"", "", "2022-04-01T00:30:00+08:00", "2022-03-31T16:30:00Z"},
		{"", shanghai, "2022-04-01T00:30:00Z", "2022-04-01T00:30:00Z"},
		{"", shanghai, " 2022-04-01 00:30:00.5 ", "2022-03-31T16:30:00.5Z"},
		{"", "-03:30", "2022/04/01 00:30", "2022-04-01T04:00:00Z"},
		{"", "", "20220401T003000-0100", "2022-04-01T01:30:00Z"},
		{"", "", "2022-04-01 00:30:00,1234567891 UTC", "2022-04-01T00:30:00.123456789Z"},
		{"ISO8601", "", "2022-04-01", "2022-04-01T00:00:00Z"},

		{"", shanghai, "1582768800", "2020-02-27T02:00:00Z"}, // an epoch takes no zone
		{"", "", "1582768800123", "2020-02-27T02:00:00.123Z"},
		{"", "", "1582768800123456", "2020-02-27T02:00:00.123456Z"},
		{"", "", "1582768800123456789", "2020-02-27T02:00:00.123456789Z"},
		{"", "", "1.5827688e12", "2020-02-27T02:00:00Z"},
		{"epoch_s", "", "0", "1970-01-01T00:00:00Z"},
		{"epoch_s", "", "1582768800.25", "2020-02-27T02:00:00.25Z"},
		{"epoch_ms", "", "1500.5", "1970-01-01T00:00:01.5005Z"},
		{"epoch_ms", "", "-1500", "1969-12-31T23:59:58.5Z"},

		{log4j, shanghai, "2019-02-12 10:33:26,007", "2019-02-12T02:33:26.007Z"},
		{log4j, "", "2019-02-12 10:33:26.007", "2019-02-12T10:33:26.007Z"},
		{log4j, "", "2019-02-12 10:33:26:007", "2019-02-12T10:33:26.007Z"},
		{"yyyyMMdd-HH:mm:ss:SSS", "", "20171223-22:15:35:11", "2017-12-23T22:15:35.011Z"}, // a count, as in Java
		{"yyyyMMdd-HH:mm:ss:SSS", "", "20171223-22:15:35:5", "2017-12-23T22:15:35.005Z"},
		{"yyyyMMdd-HH:mm:ss:SS", "", "20171223-22:15:35:11", "2017-12-23T22:15:35.011Z"},
		{"yyyyMMdd-HH:mm:ss:SSS", "", "20171223-2:5:3:110", "2017-12-23T02:05:03.11Z"},
		{"", "", "2017-12-23 22:15:35:11", "2017-12-23T22:15:35.011Z"},
		{log4j, "", "2017-12-23 22:15:35.11", "2017-12-23T22:15:35.11Z"}, // a decimal point is one
		{"yyMMdd HHmmss", "", "081109 203615", "2008-11-09T20:36:15Z"},
		{"yyyyMMddHHmmssSSS", "", "20081109203615042", "2008-11-09T20:36:15.042Z"},
		{"yy/MM/dd HH:mm:ss", "", "99/06/09 20:10:40", "1999-06-09T20:10:40Z"},
		{"EEE MMM dd HH:mm:ss yyyy", "", "Sun DEC  4 04:47:44 2005", "2005-12-04T04:47:44Z"},
		{"dd/MMM/yyyy:HH:mm:ss Z", shanghai, "14/Mar/2026:09:02:11 -0700", "2026-03-14T16:02:11Z"},
		{"yyyy-MM-dd'T'HH:mm:ssXXX", "", "2026-03-14T09:02:11Z", "2026-03-14T09:02:11Z"},
		{"MMMM d, yyyy h:mm a", "", "March 4, 2026 12:05 AM", "2026-03-04T00:05:00Z"},
		{"MMMM d, yyyy h:mm a", "", "March 4, 2026 12:05 pm", "2026-03-04T12:05:00Z"},
		{"yyyy年M月d日 H时", "", "2026年3月4日 9时", "2026-03-04T09:00:00Z"},
		{"yyyy-MM-dd HH:mm z", shanghai, "2026-01-14 09:00 CST", "2026-01-14T01:00:00Z"},
		{"yyyy-MM-dd HH:mm z", "America/Chicago", "2026-01-14 09:00 CST", "2026-01-14T15:00:00Z"},
		{"yyyy-MM-dd HH:mm z", "America/Chicago", "2026-11-01 01:30 CDT", "2026-11-01T06:30:00Z"}, // the hour that repeats
		{"yyyy-MM-dd HH:mm z", "America/Chicago", "2026-11-01 01:30 CST", "2026-11-01T07:30:00Z"},

		// These have no year, and are read on 3 January 2027.
		{"MMM d HH:mm:ss", "", "Dec 31 23:59:59", "2026-12-31T23:59:59Z"},
		{"MMM d HH:mm:ss", "", "Jan  4 00:00:01", "2027-01-04T00:00:01Z"},
		{"MMM d HH:mm:ss", "", "Feb 29 12:00:00", "2024-02-29T12:00:00Z"},
		{"syslog", shanghai, "Dec 31 23:59:59", "2026-12-31T15:59:59Z"},
		{"syslog", shanghai, "2003-10-11T22:14:15.003Z", "2003-10-11T22:14:15.003Z"},

		// These have no date, and are read at 10:00 UTC.
		{"HH:mm:ss:SSS", "", "22:15:35:11", "2027-01-02T22:15:35.011Z"},
		{"HH:mm:ss.SSS", "", "10:00:30.000", "2027-01-03T10:00:30Z"},
		{"HH:mm:ss", shanghai, "17:59:00", "2027-01-03T09:59:00Z"},
	} {
		got, err := parse(t, c.layout, c.zone, c.text)
		if err != nil || got.Format(time.RFC3339Nano) != c.want {
			t.Errorf("%q as %q in %q: %v, %v; want %s", c.text, c.layout, c.zone, got, err, c.want)
		}
	}
}

func TestUnreadableTimes(t *testing.T) {
	for _, c := range []struct{ layout, text, want string }{
		{"", "yesterday", "set time.layout"},
		{"", "", "set time.layout"},
		{"", "20261302150405", "not clearly a time"},
		{"", "2026-02-30", "no such date"},
		{"", "2026-02-03T24:00:00", "no such time"},
		{"", "2026-02-03T10:00:00 CST", "set time.zone"},
		{"", "2026-02-03T10:00:00+25:00", "offset"},
		{"", "0001-01-01T00:00:00Z", "never set"},
		{"", "0001-01-01T00:00:00", "never set"},
		{"epoch_s", "1582768800000", "years 1 and 9999"},
		{"epoch_s", "1e300", "years 1 and 9999"},
		{"yyyy-MM-dd", "2026-02-03 10:00", `expected the end at " 10:00"`},
		{"yyyy-MM-dd HH:mm a", "2026-02-03 03:00 PM", "write hh"},
		{"MMM d", "Feb 30", "no such date"},
	} {
		if got, err := parse(t, c.layout, "", c.text); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q as %q: %v, %v; want an error with %q", c.text, c.layout, got, err, c.want)
		}
	}
}

func TestAYearComesFromTheSettingOrTheReferenceAndNeverFromTheClock(t *testing.T) {
	fixed, _ := New("MM-dd", time.UTC, 2017)
	if got, err := fixed.Parse("03-17", reference); err != nil || got.Year() != 2017 {
		t.Errorf("with a year set: %v, %v", got, err)
	}
	inferred, _ := New("MM-dd", time.UTC, 0)
	if got, err := inferred.Parse("01-01", time.Date(2009, 12, 31, 23, 0, 0, 0, time.UTC)); err != nil || got.Year() != 2010 {
		t.Errorf("just ahead of the reference: %v, %v", got, err)
	}
	if _, err := inferred.Parse("03-17", time.Time{}); err == nil || !strings.Contains(err.Error(), "set time.year") {
		t.Errorf("with no reference: %v", err)
	}
}

func TestBadSettings(t *testing.T) {
	for layout, want := range map[string]string{
		"YYYY-MM-dd": "write yyyy", "yyyy-MM-DD": "write dd", "yyyy-mm-dd HH:mm": "twice", "yyyy-MM-dd hh:mm": "write HH",
		"yyyy-MM-ddTHH": "'T'", "yyyy-MM-dd 'at": "unclosed", "dd HH:mm:ss": "needs a month", "%Y-%m-%d": "Java-style",
		"2006-01-02": "Java-style", "yyyy-MM-dd Q": "not one of",
	} {
		if _, err := New(layout, time.UTC, 0); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("layout %q: %v; want an error with %q", layout, err, want)
		}
	}
	for _, zone := range []string{"CST", "Local", "Mars/Olympus", "+8:0"} {
		if _, err := Zone(zone); err == nil {
			t.Errorf("the zone %q was accepted", zone)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("", "2022-04-01T00:30:00.5+08:00")
	f.Add("", "-1.5e9")
	f.Add("EEE MMM d h:mm:ss.SSS a z", "Sun Feb 29 4:47:44.1 PM GMT+8")
	f.Fuzz(func(t *testing.T, layout, text string) {
		p, err := New(layout, time.UTC, 0)
		if err != nil {
			return
		}
		got, err := p.Parse(text, reference)
		if err == nil && (got.IsZero() || !InRange(got)) {
			t.Fatalf("the result %v is out of range", got)
		}
		if want, stdErr := time.Parse(time.RFC3339, text); layout == "" && err == nil && stdErr == nil && !got.Equal(want) {
			t.Fatalf("%v, and the standard library gives %v", got, want)
		}
	})
}

// FuzzGrid checks the quick way to read a layout against the plain one.
func FuzzGrid(f *testing.F) {
	f.Add("yyyy-MM-dd HH:mm:ss,SSS", "2019-02-12 10:33:26,007")
	f.Add("yyMMddHHmmss:SSSSSS", "190212103326:000700")
	f.Add("dd/MM/yyyy", "01/01/0000")
	f.Fuzz(func(t *testing.T, pattern, text string) {
		quick, err := newJavaLayout(pattern)
		if err != nil {
			return
		}
		plain := *quick
		plain.grid = nil
		got, gotErr := (&Parser{layout: quick, zone: time.UTC}).Parse(text, reference)
		want, wantErr := (&Parser{layout: &plain, zone: time.UTC}).Parse(text, reference)
		if !got.Equal(want) || (gotErr == nil) != (wantErr == nil) || quick.extent(text) != plain.extent(text) {
			t.Fatalf("%v, %v, %d bytes; want %v, %v, %d", got, gotErr, quick.extent(text), want, wantErr, plain.extent(text))
		}
	})
}

// FuzzUsualISO checks the quick way to read ISO 8601 against the plain one.
func FuzzUsualISO(f *testing.F) {
	f.Add("2019-02-12 10:33:26,007 INFO")
	f.Add("2019-02-12T10:33:26Z")
	f.Fuzz(func(t *testing.T, text string) {
		var got, want clock
		quick, plain := cursor{rest: text}, cursor{rest: text}
		if quick.localISO(&got) != plain.anyLocalISO(&want) || quick != plain || got != want && plain.wanted == "" {
			t.Fatalf("got %+v and %+v, want %+v and %+v", got, quick, want, plain)
		}
	})
}

func FuzzUsualEpoch(f *testing.F) {
	for _, text := range []string{"1700000000123", "0000000000000", "-170000000012", "1700000000.12", "17000000001e2"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, digits := range []int{evidentUnit, 0, 3, 6, 9} {
			got, err := epoch(text, digits)
			if want, wantErr := anyEpoch(text, digits); !got.Equal(want) || (err == nil) != (wantErr == nil) {
				t.Fatalf("with %d digits: got %v, %v; want %v, %v", digits, got, err, want, wantErr)
			}
		}
	})
}
