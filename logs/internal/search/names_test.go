package search

import (
	"path"
	"regexp"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"pgregory.net/rapid"
)

func newSpec(t testing.TB, pattern string, roll Roll, zone string) *Spec {
	t.Helper()
	naming, err := ParseNaming(pattern, "")
	if err != nil {
		t.Fatal(err)
	}
	location, err := time.LoadLocation(zone)
	if err != nil {
		t.Fatal(err)
	}
	spec := &Spec{Naming: naming, Roll: roll, Zone: location, MaxSystems: 256}
	spec.Owner = named{"me", spec}
	return spec
}

func instant(t *testing.T, text string) time.Time {
	t.Helper()
	if text == "" {
		return time.Time{}
	}
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t.Fatal(err)
	}
	return at
}

// ownIndex returns the first index of a record's period.
func ownIndex(t *testing.T, w *Writer, system string, at time.Time) string {
	t.Helper()
	it, err := w.Item(system, at)
	if err != nil {
		t.Fatal(err)
	}
	return address{it.system.stem, *it.period, 1}.name()
}

func TestPartsAreNamedInOneWay(t *testing.T) {
	spec := newSpec(t, "log-{system}", Quarter, "UTC")
	for name, want := range map[string]int{
		"log-a_2-2026q4": 1, "log-a-2026q4_2": 2, "log-a-outliers_12": 12, "log-a-all_3": 3,
		"log-a-2026q4_1": 0, "log-a-2026q4_02": 0, "log-a-2026q4_": 0, "log-a-2026q4_shrunken": 0, "log-a-2026q4_2_2": 0,
	} {
		if a, ok := spec.split(name, time.UTC); ok != (want > 0) || ok && a.part != want {
			t.Errorf("%s is read as %+v, %v", name, a, ok)
		}
	}
}

// A replay overwrites only while these stay as they are.
func TestIndexNamesArePinned(t *testing.T) {
	for _, c := range []struct {
		pattern                string
		roll                   Roll
		zone, system, at, want string
	}{
		{"log-{system}", Quarter, "UTC", "shop", "2026-12-31T23:59:59.999Z", "log-shop-2026q4"},
		{"log-{system}", Quarter, "UTC", "shop", "2022-04-01T00:30:00+08:00", "log-shop-2022q1"},
		{"log-{system}", Quarter, "Asia/Shanghai", "shop", "2022-04-01T00:30:00+08:00", "log-shop-2022q2"},
		{"log-{system}", Month, "UTC", "shop", "2026-03-01T00:00:00Z", "log-shop-2026.03"},
		{"log-{system}", Day, "UTC", "shop", "2024-02-29T12:00:00Z", "log-shop-2024.02.29"},
		{"log-{system}", All, "UTC", "shop", "2026-03-01T00:00:00Z", "log-shop-all"},
		{"log-{system}", All, "UTC", "shop", "", "log-shop-undated"},
		{"log-{system}", Day, "UTC", "shop", "", "log-shop-undated"},
		{"log-{system}", Quarter, "UTC", "shop-eu", "1970-01-01T00:00:00Z", "log-shop~eu-1970q1"},
		{"log-{system}", Quarter, "UTC", "a_b.c", "0900-01-01T00:00:00Z", "log-a_b.c-0900q1"},
		{"log-{system}", Quarter, "UTC", "CRM", "", "log-crm~~130f70ae5b44ed4c-undated"},
		{"log-{system}", Quarter, "UTC", "航班", "", "log-x~~32875d4f9f693746-undated"},
		{"log-{system}", Quarter, "Asia/Shanghai", "shop", "9999-12-31T23:00:00Z", "log-shop-10000q1"},
		{"log-{system}-prod", Quarter, "UTC", "shop", "2026-01-01T00:00:00Z", "log-shop-prod-2026q1"},
		{"audit", Quarter, "UTC", "shop", "2026-01-01T00:00:00Z", "audit-2026q1"},
		// Summer time began at this day's midnight, which the clocks therefore never showed.
		{"log-{system}", Day, "America/Sao_Paulo", "shop", "2018-11-03T23:30:00-03:00", "log-shop-2018.11.03"},
		{"log-{system}", Day, "America/Sao_Paulo", "shop", "2018-11-04T01:00:00-02:00", "log-shop-2018.11.04"},
	} {
		spec, at := newSpec(t, c.pattern, c.roll, c.zone), instant(t, c.at)
		got := ownIndex(t, spec.On(nil).NewWriter(nil), c.system, at)
		if got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
		a, ok := spec.split(got, spec.Zone)
		if p := a.Period; !ok || p.dated() && (at.Before(p.Start) || !at.Before(p.End)) {
			t.Errorf("%s is read back as %v, %v", got, p, ok)
		}
	}
}

func TestAnIndexDoesNotDependOnTheRecordBefore(t *testing.T) {
	// In the last two zones, clocks have changed at midnight, and just after it.
	for _, zone := range []string{"UTC", "America/Sao_Paulo", "America/St_Johns"} {
		spec := newSpec(t, "log-{system}", Day, zone)
		w := spec.On(nil).NewWriter(nil)
		for at := instant(t, "2006-01-01T00:00:30Z"); at.Year() == 2006; at = at.Add(30 * time.Minute) {
			got := ownIndex(t, w, "a", at)
			if want := "log-a-" + at.In(spec.Zone).Format("2006.01.02"); got != want {
				t.Fatalf("%v in %s: got %s, want %s", at, zone, got, want)
			}
		}
	}
}

func TestSeriesNeverMix(t *testing.T) {
	parts := rapid.SliceOfN(rapid.SampledFrom(
		[]string{"eu", "EU", "-", "~", "_", ".", "2026q4", "all", "*", " ", "航", "<", strings.Repeat("x", 60)}), 1, 3)
	specs := rapid.SampledFrom([]*Spec{
		newSpec(t, "log-{system}", Quarter, "UTC"), newSpec(t, "log-eu-{system}", Quarter, "UTC"),
	})
	legal := regexp.MustCompile(`^[a-z0-9][a-z0-9_.~-]{0,254}$`)
	rapid.Check(t, func(t *rapid.T) {
		specA, specB := specs.Draw(t, "sink a"), specs.Draw(t, "sink b")
		a, b := strings.Join(parts.Draw(t, "a"), ""), strings.Join(parts.Draw(t, "b"), "")
		if a == b && specA == specB {
			return
		}
		stemA, stemB := specA.stem(a), specB.stem(b)
		index := stemA + "-2026q4"
		if stemA == stemB || !legal.MatchString(index) || specA == specB && stemB == index {
			t.Fatalf("the stems are %s and %s", stemA, stemB)
		}
		own, other := specA.template(stemA, a), specB.template(stemB, b)
		for _, pattern := range other["index_patterns"].([]string) {
			matched, _ := path.Match(pattern, index)
			if matched && (specA == specB || other["priority"].(int) >= own["priority"].(int)) {
				t.Fatalf("%s takes %s", pattern, index)
			}
		}
	})
}

func TestBadNamesAreRefused(t *testing.T) {
	for _, c := range []struct{ pattern, alias, want string }{
		{"{system}", "", "add a prefix"},
		{"", "", "is not a valid pattern for index names"},
		{"Log-{system}", "", "lower-case"},
		{"log-*", "", "is not a valid pattern for index names"},
		{"log-{system}-{system}", "", "around one {system}"},
		{"log-{system}", "a,b", "is not an alias"},
		{"log-{system}", "log-all", "one system's alias"},
		{"audit", "audit-2026q1", "alias or index"},
	} {
		if _, err := ParseNaming(c.pattern, c.alias); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
