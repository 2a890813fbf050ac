package stored_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/topo/topo/internal/encoding/codec"
	"github.com/topo/topo/internal/encoding/codec/codectest"
	"github.com/topo/topo/internal/encoding/stored"
)

func restore(t *testing.T, data []byte) (got time.Time) {
	t.Helper()
	if err := stored.Unmarshal(data, &got); err != nil {
		t.Fatal(err)
	}
	return got
}

// storedText returns the stored value of a time with the given text, which has 24 to 255 bytes.
func storedText(text string) []byte { return append([]byte{1, 0xc0, 0x78, byte(len(text))}, text...) }

func setLocal(t *testing.T, location *time.Location) {
	was := time.Local
	time.Local = location
	t.Cleanup(func() { time.Local = was })
}

// bothWays returns what a time is after it has been stored, and after it has been sent. It calls between in the middle.
func bothWays(t *testing.T, at time.Time, between func()) map[string]time.Time {
	t.Helper()
	wire, err := codec.For[time.Time]()
	if err != nil {
		t.Fatal(err)
	}
	frame, err := wire.Append(nil, &at)
	if err != nil {
		t.Fatal(err)
	}
	data := marshal(t, at)
	between()
	var sent time.Time
	if err := wire.Decode(new(codec.Arena), frame, &sent); err != nil {
		t.Fatal(err)
	}
	return map[string]time.Time{"stored": restore(t, data), "sent": sent}
}

func checkSameCalendar(t *testing.T, way string, want, got time.Time) {
	t.Helper()
	for _, days := range []int{0, 2, 150, 80_000} {
		if a, b := want.AddDate(0, 0, days), got.AddDate(0, 0, days); a.String() != b.String() || !a.Equal(b) {
			t.Errorf("%s: %d days on is %v, want %v", way, days, b, a)
		}
	}
}

func TestATimeKeepsItsLocation(t *testing.T) {
	setLocal(t, codectest.Zone("Europe/Berlin"))
	for _, location := range []*time.Location{
		time.UTC, time.Local, codectest.Zone("America/New_York"), codectest.Zone("Europe/London"),
		codectest.Zone("Australia/Lord_Howe"), codectest.Zone("Etc/GMT+5"), codectest.Zone("CET"),
		time.FixedZone("CET", 3600), time.FixedZone("", 3600), time.FixedZone("北京\xff", -29),
	} {
		for _, year := range []int{1, 1850, 2026} {
			want := time.Date(year, 3, 7, 12, 0, 0, 5, location)
			for way, got := range bothWays(t, want, func() {}) {
				checkSameCalendar(t, way, want, got)
				if got.Location().String() != location.String() {
					t.Errorf("%s: %v is in %q, want %q", way, want, got.Location(), location)
				}
			}
		}
	}
}

func TestALocalTimeKeepsItsZoneOnAnotherHost(t *testing.T) {
	setLocal(t, codectest.Zone("America/New_York"))
	want := time.Date(2026, 3, 7, 12, 0, 0, 0, time.Local)
	for way, got := range bothWays(t, want, func() { time.Local = codectest.Zone("America/Bogota") }) { // the same offset
		checkSameCalendar(t, way, want, got)
	}
}

func TestAZoneThatCannotBeFoundKeepsItsOffset(t *testing.T) {
	for _, name := range []string{"Nowhere/Town", "../etc", "Asia/Tokyo", ""} { // Tokyo has another offset
		zone := codec.Zone{Kind: codec.NamedZone, Name: name, Offset: -5 * 3600}
		if got := zone.Apply(time.Unix(1e9, 0)).Format(time.RFC3339); got != "2001-09-08T20:46:40-05:00" {
			t.Errorf("in %q it is %s", name, got)
		}
	}
}

// The first release gave the text to UnmarshalText, and wrote no digits past the nanoseconds.
func TestTheStoredFormOfALocation(t *testing.T) {
	const text, plain = "2026-07-01T12:00:00.500000000100067069084+02:00", "2026-07-01T12:00:00.5+02:00"
	at := time.Date(2026, 7, 1, 12, 0, 0, 5e8, codectest.Zone("CET"))
	if got := marshal(t, at); !bytes.Equal(got, storedText(text)) {
		t.Errorf("got %q, want the text %q", got, text)
	}
	var old time.Time
	if err := old.UnmarshalText([]byte(text)); err != nil || old.Format(time.RFC3339Nano) != plain {
		t.Errorf("a reader that knows no locations gets %v, %v", old, err)
	}
	if got := restore(t, storedText(plain)); got.Format(time.RFC3339Nano) != plain {
		t.Errorf("a time without a location is read as %v", got)
	}
	if got, err := stored.JSON(storedText(text)); err != nil || string(got) != `"`+plain+`"` {
		t.Errorf("its JSON is %s, %v", got, err)
	}
	for _, digits := range []string{"1", "900", "160", "100256"} {
		checkError(t, stored.Unmarshal(storedText("2026-07-01T12:00:00.500000000"+digits+"Z"), &old), "damaged")
	}
}
