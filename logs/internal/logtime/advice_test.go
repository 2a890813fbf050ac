package logtime

import (
	"regexp"
	"slices"
	"testing"
	"time"
)

func TestEachSuggestedLayoutReadsTheValue(t *testing.T) {
	suggested := regexp.MustCompile(`(?:layout|or) to "([^"]+)"`)
	for _, c := range []struct {
		layout, text string
		want         []string // by each suggestion
	}{
		{"", "3/4/2026, 1:05:09 PM", []string{"2026-04-03 13:05:09", "2026-03-04 13:05:09"}},
		{"", "3/4/2026 13:05", []string{"2026-04-03 13:05:00", "2026-03-04 13:05:00"}},
		{"d/M/yyyy H:mm:ss", "23/4/2026 13:05", []string{"2026-04-23 13:05:00"}},
		{"", "4/23/2026 12:05:09\u202fa.m.", []string{"2026-04-23 00:05:09"}},
		{"", "23-04-2026 13.05.09,250 +02:00", []string{"2026-04-23 11:05:09.25"}},
		{"", "23/04/2026T13:05:09-0100", []string{"2026-04-23 14:05:09"}},
		{"", "03/04/05 13:05", []string{"2005-04-03 13:05:00", "2005-03-04 13:05:00", "2003-04-05 13:05:00"}},
		{"", "12-May-26 13:05", []string{"2026-05-12 13:05:00", "2012-05-26 13:05:00"}},
		{"", "Thu 4/23/2026", []string{"2026-04-23 00:00:00"}},
		{"", "13:05:09 23/04/2026", []string{"2026-04-23 13:05:09"}},
		{"", "2026年4月23日 13:05", []string{"2026-04-23 13:05:00"}},
		{"", "1:05 AM", []string{"2027-01-03 01:05:00"}},
		{"", "20260423", []string{"2026-04-23 00:00:00"}},
		{"", "999999999000", []string{"2001-09-09 01:46:39"}},
		{"", "2026/4/23 下午 1:05:09", nil},
		{"", "46135.5", nil},
		{"", "31/31/2026 13:05", nil},
	} {
		p, _ := New(c.layout, time.UTC, 0)
		_, err := p.Parse(c.text, reference)
		if err == nil {
			t.Errorf("%q needs no advice", c.text)
			continue
		}
		var got []string
		for _, m := range suggested.FindAllStringSubmatch(err.Error(), -1) {
			read, err := parse(t, m[1], "UTC", c.text)
			if err != nil {
				t.Error(err)
			}
			got = append(got, read.Format("2006-01-02 15:04:05.999"))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%v: got %q, want %q", err, got, c.want)
		}
	}
}
