package logtime

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestFormsThatProgramsWrite(t *testing.T) {
	const want = "2026-09-08T14:05:06Z"
	for _, c := range []struct{ layout, zone, text string }{
		{"", "", "Tue Sep 08 16:05:06 CEST 2026"},
		{"", "America/Chicago", "Tue Sep 08 09:05:06 CDT 2026"},
		{"", "", "Tue Sep  8 14:05:06 2026"},
		{"", "", "Tue Sep 08 14:05:06.000000 2026"},
		{"", "", "Tue Sep 08 16:05:06 +0200 2026"},
		{"", "", "Tue, 08 Sep 2026 14:05:06 GMT"},
		{"", "", "Tuesday, 08-Sep-26 14:05:06 UTC"},
		{"", "", "Tue Sep 08 2026 23:05:06 GMT+0900 (Japan Standard Time)"},
		{"", "", "08/Sep/2026:07:05:06 -0700"},
		{"", "", "08-Sep-2026 10:05:06 America/New_York"},
		{"", "", "08-Sept-2026 14:05:06.000"},
		{"", "", "Sep 8, 2026, 2:05:06\u202fPM"},
		{"", "", "September 8, 2026 at 7:05:06 AM Pacific Daylight Time"},
		{"", "", "08.09.2026 14:05:06"},
		{"", "", "2026/9/8 14:05:06"},
		{"", "", "2026.09.08 2:05:06 PM"},
		{"", "", "2026-09-08T16:05:06+02:00[Europe/Oslo]"},
		{"", "", "2026-09-08T14:05:06Z[UTC]"},
		{"", "", "2026-09-08T16:05:06[Europe/Oslo]"},
		{"", "", "2026-09-08 22:05:06 +0800 CST m=+0.000123"},
		{"", "", "2026-09-08 11:05:06 -0300 -03"},
		{"", "", "2026-09-08 16:05:06.0000000 +02:00"},
		{"", "", "/Date(1788876306000+0200)/"},
		{"", "", "20260908140506"},
		{"", "", "20260908140506000"},
		{"", "", "1788876306.000"},
		{"yyyy-MM-dd HH:mm:ss z", "", "2026-09-08 21:05:06 ICT"},
		{"yyyy-MM-dd HH:mm:ss z", "Asia/Dubai", "2026-09-08 18:05:06 GST"},
		{"yyyy-MM-dd HH:mm:ss z", "+05:30", "2026-09-08 19:35:06 IST"},
		{"yyyy-MM-dd HH:mm:ss z", "", "2026-09-09 00:05:06 ChST"},
		{"yyyy-MM-dd HH:mm:ss zzzz", "", "2026-09-08 22:05:06 China Standard Time"},
		{"yyyy-MM-dd HH:mm:ss zzzz", "", "2026-09-08 14:05:06 Coordinated Universal Time"},
		{"yyyy-MM-dd HH:mm:ss VV", "", "2026-09-08 11:05:06 America/Argentina/Buenos_Aires"},
		{"yyyy-MM-dd HH:mm:ss O", "", "2026-09-08 22:05:06 GMT+8"},
		{"d MMM yyyy, h:mm:ss\u202fa", "", "8 Sept. 2026, 2:05:06 p.m."},
		{"dd.MMM.yyyy kk:mm:ss", "", "08.Sep.2026 14:05:06"},
	} {
		got, err := parse(t, c.layout, c.zone, c.text)
		if err != nil || got.Format(time.RFC3339Nano) != want {
			t.Errorf("%q as %q in %q: %v, %v", c.text, c.layout, c.zone, got, err)
		}
		if p, _ := New(c.layout, nil, 0); c.layout != "" && p.Extent(c.text+" INFO Time is up") != len(c.text) {
			t.Errorf("%q as %q does not end where it should", c.text, c.layout)
		}
	}
}

func TestWhatHasTwoReadingsIsNotGuessed(t *testing.T) {
	for advice, texts := range map[string][]string{
		"not clearly a time": {
			"0", "0.5", "-1", "37", "250000000", "20260908", "260908140506", "201012100000", "2609081405", "1999999999",
			"4006381333931", "1976543210987654321", "3e-05", "100000000000000",
		},
		"order of day":  {"9/8/2026 2:05:06 PM", "08-09-2026 14:05:06", "08-Sep-26 14:05:06"},
		"no date":       {"14:05:06"},
		"set time.zone": {"Tue Sep 08 14:05:06 IST 2026", "2026-01-08 14:05:06 PST"},
		"no zone":       {"2026-09-08 14:05:06 Europe/Atlantis"},
	} {
		for _, text := range texts {
			if got, err := parse(t, "", "Asia/Shanghai", text); err == nil || !strings.Contains(err.Error(), advice) {
				t.Errorf("%q: %v, %v; want an error with %q", text, got, err, advice)
			}
		}
	}
}

func TestDigitsThatSpellADateAreAnEpochOnlyInItsOwnYears(t *testing.T) {
	p, _ := New("", time.UTC, 0)
	for year, want := range map[int]string{2027: "2026-09-08T14:00:00Z", 2034: "2034-03-16T03:00:14Z"} {
		got, err := p.Parse("2026090814", time.Date(year, 4, 1, 0, 0, 0, 0, time.UTC))
		if err != nil || got.Format(time.RFC3339) != want {
			t.Errorf("in %d: %v, %v", year, got, err)
		}
	}
}

func TestTheNightsWhenClocksChange(t *testing.T) {
	paris, _ := Zone("Europe/Paris")
	for _, c := range []struct {
		text, reference, want string
		doubt                 error
	}{
		{"2025-10-26 02:20:00", "2025-10-26T00:20:01Z", "2025-10-26T00:20:00Z", nil},
		{"2025-10-26 02:20:00", "2025-10-26T01:10:00Z", "2025-10-26T00:20:00Z", nil},
		{"2025-10-26 02:20:00", "2025-10-26T01:19:58Z", "2025-10-26T01:20:00Z", nil},
		{"2025-10-26 02:20:00", "2025-10-29T00:00:00Z", "2025-10-26T00:20:00Z", errRepeated},
		{"2025-10-26 03:00:00", "2025-10-29T00:00:00Z", "2025-10-26T02:00:00Z", nil},
		{"2025-10-26 01:59:59", "2025-10-29T00:00:00Z", "2025-10-25T23:59:59Z", nil},
		{"2025-03-30 02:20:00", "2025-04-01T00:00:00Z", "2025-03-30T01:20:00Z", errSkipped},
		{"2025-03-30 02:20:00", "2025-03-30T00:20:00Z", "2025-03-30T00:20:00Z", errSkipped},
	} {
		in := Context{Zone: paris}
		in.Reference, _ = time.Parse(time.RFC3339, c.reference)
		var got Reading
		err := new(Reader).Read(&got, evident, c.text, &in)
		if err != nil || got.Time.Format(time.RFC3339) != c.want || !errors.Is(got.Doubt, c.doubt) {
			t.Errorf("%s, by %s: %+v, %v", c.text, c.reference, got, err)
		}
	}
}

func TestTheHostsZoneHasANameForOtherHosts(t *testing.T) {
	dir := t.TempDir()
	// A zone file with no transitions, under a link that names another zone.
	block := "TZif2" + strings.Repeat("\x00", 31) + "\x00\x00\x00\x01\x00\x00\x00\x04" + "\x00\x00\x0e\x10\x00\x00CET\x00"
	mounted, link := filepath.Join(dir, "zoneinfo", "UTC"), filepath.Join(dir, "localtime")
	if err := errors.Join(os.Mkdir(filepath.Dir(mounted), 0o700), os.Symlink(mounted, link),
		os.WriteFile(mounted, []byte(block+block+"\nCET-1CEST,M3.5.0,M10.5.0/3\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	july := time.Date(2026, 7, 1, 0, 0, 0, 0, time.UTC).Unix()
	for tz, hours := range map[string]int64{
		"unset": 2, ":" + link: 2, "": 0, "utc": 0, "Asia/Tokyo": 9, ":Asia/Tokyo": 9, "CST-8": 8, "UTC+3": -3,
		"PST8PDT,M3.2.0,M11.1.0": -7,
	} {
		t.Setenv("TZ", tz)
		if tz == "unset" {
			os.Unsetenv("TZ")
		}
		host, err := hostZone(link, filepath.Join(dir, "none"))
		if err != nil {
			t.Error(err)
		}
		carried := new(Reader).Zone(host.String())
		if carried == nil || offsetAt(host, july) != hours*3600 || offsetAt(carried, july) != hours*3600 {
			t.Errorf("TZ=%s gives %v, and at the next hop %v", tz, host, carried)
		}
	}
}

func TestReaderRemembersOnlyWhatTheTextSays(t *testing.T) {
	dayFirst, _ := New("d/M H:mm", nil, 0)
	monthFirst, _ := New("M/d H:mm", nil, 0)
	var reader Reader
	for _, c := range []struct {
		layout *Parser
		text   string
		year   int
		want   string
	}{
		{dayFirst, "3/4 5:06", 2025, "2025-04-03 05:06:00"},
		{dayFirst, "3/4 5:06", 2026, "2026-04-03 05:06:00"},
		{monthFirst, "3/4 5:06", 2026, "2026-03-04 05:06:00"},
		{monthFirst, "3/4 5:07", 2026, "2026-03-04 05:07:00"},
	} {
		var got Reading
		in := Context{Reference: time.Date(c.year, 6, 1, 0, 0, 0, 0, time.UTC), Zone: time.UTC}
		if err := reader.Read(&got, c.layout, c.text, &in); err != nil || got.Time.Format(time.DateTime) != c.want {
			t.Errorf("%s as %v in %d: got %v, %v; want %s", c.text, c.layout, c.year, got.Time, err, c.want)
		}
	}
}
