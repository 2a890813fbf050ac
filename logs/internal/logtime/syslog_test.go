package logtime

import (
	"testing"
	"time"
)

func TestTheTimesOfSyslog(t *testing.T) {
	berlin, err := Zone("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	p, err := New("syslog", berlin, 0)
	if err != nil {
		t.Fatal(err)
	}
	reference := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"Feb  3 04:05:06":             "2026-02-03T03:05:06Z",
		"Feb 3 04:05:06.789012":       "2026-02-03T03:05:06.789012Z",
		"Feb 03 2021 04:05:06":        "2021-02-03T03:05:06Z",
		"Feb  3 04:05:06.7 2021":      "2021-02-03T03:05:06.7Z",
		"2021 Feb  3 04:05:06 UTC":    "2021-02-03T04:05:06Z",
		"Feb  3 04:05:06 CET 2021":    "2021-02-03T03:05:06Z",
		"Feb  3 04:05:06 2021 GMT+2":  "2021-02-03T02:05:06Z",
		"Feb  3 2021 14:05:06+08:00":  "2021-02-03T06:05:06Z",
		"2021-2-3 04:05:06":           "2021-02-03T03:05:06Z",
		"2021-12-3 04:05:06":          "2021-12-03T03:05:06Z",
		"2021:02:03-04:05:06":         "2021-02-03T03:05:06Z",
		"2021-02-03 04:05:06 +0200":   "2021-02-03T02:05:06Z",
		"2021-02-03T04:05:06.5-01:00": "2021-02-03T05:05:06.5Z",
		"1612325106.25":               "2021-02-03T04:05:06.25Z",
		"1612325106":                  "",
		"Feb 30 2021 04:05:06":        "",
		"Feb  3 04:05":                "",
	} {
		got, err := p.Parse(text, reference)
		if (err != nil) != (want == "") || err == nil && got.Format(time.RFC3339Nano) != want {
			t.Errorf("%q is %v, %v; want %q", text, got, err, want)
		}
	}
}
