package layout

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// The pinned values below were computed by a separate program from the description in docs/logs/storage.md.
// Changing one strands stored data.

var pinnedTime = time.Date(2026, 1, 2, 15, 4, 5, 123e6, time.UTC)

func TestPinnedIDs(t *testing.T) {
	for got, want := range map[string]string{
		FileID(0xab, 16): "00000000000000ab-0000000000000010",
		SenderID([]string{"web", "/shop", "k"}, 3, []byte("hello")):          "6c57133b1c1c8512-0000000000000003-26c7827d889f",
		KafkaID("self_log", 3, 42, []byte("k"), []byte("hello"), pinnedTime): "b78f1a77b752d73b-000000000000002a-80dc6c06aa6c",
		KafkaID("self_log", 3, 42, nil, nil, time.Time{}):                    "b78f1a77b752d73b-000000000000002a-a721445d6a57",
		KafkaID("self_log", 3, 42, nil, []byte{}, time.Time{}):               "b78f1a77b752d73b-000000000000002a-9e0ad0a87998",
	} {
		if got != want {
			t.Errorf("id %s, want %s", got, want)
		}
	}
}

func TestPinnedSystemNames(t *testing.T) {
	for system, want := range map[string]string{
		"crm":                   "crm",
		"shop-eu_2.api":         "shop-eu_2.api",
		"CRM":                   "crm--130f70ae5b44ed4c",
		"crm--130f70ae5b44ed4c": "crm_130f70ae5b44ed4c--611c384ecb2c9363",
		"a b":                   "a_b--c8687a08aa5d6ed2",
		"航班":                    "x--32875d4f9f693746",
		"../x":                  "x--d6b96a97d147daaa",
		strings.Repeat("a", 65): strings.Repeat("a", 32) + "--635361c48bb9eab1",
	} {
		if got := SystemName(system); got != want {
			t.Errorf("SystemName(%q) = %s, want %s", system, got, want)
		}
	}
}

func TestPinnedRowKeys(t *testing.T) {
	id := FileID(0xab, 16)
	for _, c := range []struct {
		key  string
		time time.Time
		want string
	}{
		{"user42", pinnedTime, "b6|user42|20260102150405123000000|"},
		{"user42", pinnedTime.In(time.FixedZone("", 8*3600)), "b6|user42|20260102150405123000000|"},
		{"", pinnedTime, "c8||20260102150405123000000|"},
		{"1", time.Time{}, "b7|1|00000000000000000000000|"},
		{"1", time.Unix(0, 0), "b7|1|19700101000000000000000|"},
		{"1", time.Unix(0, -1), "b7|1|19691231235959999999999|"},
		{"a|b%", pinnedTime, "2c|a%7Cb%25|20260102150405123000000|"},
		{strings.Repeat("k", 129), pinnedTime,
			"1f|" + strings.Repeat("k", 64) + "%%9094034fb2d0ce2e407c9b260f2806ab|20260102150405123000000|"},
	} {
		if got := string(RowKey(c.key, c.time, id)); got != c.want+id {
			t.Errorf("row key %s, want %s", got, c.want+id)
		}
	}
	if got := fmt.Sprintf("%s", SplitKeys(4)); got != "[40 80 c0]" {
		t.Errorf("split keys %s", got)
	}
}

func TestKafkaIDsDifferWithAnyPart(t *testing.T) {
	k, v := []byte("ab"), []byte("c")
	ids := []string{
		KafkaID("t1", 1, 9, k, v, pinnedTime),
		KafkaID("t", 11, 9, k, v, pinnedTime),
		KafkaID("t1", 2, 9, k, v, pinnedTime),
		KafkaID("t1", 1, 16, k, v, pinnedTime),
		KafkaID("t1", 1, 9, []byte("a"), []byte("bc"), pinnedTime),
		KafkaID("t1", 1, 9, k, []byte("d"), pinnedTime),
		KafkaID("t1", 1, 9, k, v, time.Time{}),
		KafkaID("t1", 1, 9, k, v, time.Unix(0, 0)),
	}
	if ids[0] >= ids[3] {
		t.Errorf("offset 9 (%s) does not sort before offset 16 (%s)", ids[0], ids[3])
	}
	if distinct := slices.Compact(slices.Sorted(slices.Values(ids))); len(distinct) != len(ids) {
		t.Errorf("some ids are equal: %q", ids)
	}
}

func TestAKeyRangeHoldsExactlyItsRecords(t *testing.T) {
	keys := rapid.Custom(func(t *rapid.T) string {
		return strings.Repeat("x", rapid.SampledFrom([]int{0, 0, 64, 127}).Draw(t, "padding")) +
			rapid.StringMatching(`(1|2|\||%|%7C|\x00){1,3}`).Draw(t, "rest")
	})
	times := rapid.SampledFrom([]time.Time{
		time.Unix(-62135596799, 0), time.Unix(-1, 0), time.Unix(0, 0), time.Unix(0, 1), pinnedTime, time.Unix(253402300799, 0),
	})
	rapid.Check(t, func(t *rapid.T) {
		key, when := keys.Draw(t, "key"), times.Draw(t, "time")
		asked, from, to := keys.Draw(t, "asked"), times.Draw(t, "from"), times.Draw(t, "to")
		row := RowKey(key, when, "id|1")
		holds := func(start, stop []byte) bool { return bytes.Compare(start, row) <= 0 && bytes.Compare(row, stop) < 0 }
		if got := holds(KeyRange(asked, time.Time{}, time.Time{})); got != (asked == key) {
			t.Fatalf("the range of %q holds %q: %v", asked, row, got)
		}
		if got := holds(KeyRange(key, from, to)); got != (!when.Before(from) && when.Before(to)) {
			t.Fatalf("the range from %v to %v holds %q: %v", from, to, row, got)
		}
		if order, ok := Order(row); !ok || string(order) != string(AppendTime(nil, when))+"|id|1" {
			t.Fatalf("Order(%q) = %q, %v", row, order, ok)
		}
	})
}

func TestRecordsWithoutAKeySpreadOverTheRegions(t *testing.T) {
	splits := SplitKeys(8)
	var counts [8]int
	for i := range int64(8000) {
		region, _ := slices.BinarySearchFunc(splits, RowKey("", pinnedTime, FileID(7, i*128)), bytes.Compare)
		counts[region]++
	}
	if slices.Min(counts[:]) < 800 {
		t.Errorf("rows per region: %v", counts)
	}
}

func TestTemplates(t *testing.T) {
	for _, bad := range []string{"log", "{system}", "default:{system}", "{system}{system}", "a b{system}", "{system}:t",
		"-{system}", "hbase:{system}", strings.Repeat("x", 127) + "{system}"} {
		if _, err := ParseTemplate(bad); err == nil {
			t.Errorf("the template %q was accepted", bad)
		}
	}
	template, err := ParseTemplate("ns:{system}_log")
	if err != nil || template.Table("shop") != "ns:shop_log" || template.Matches("shop_log") || template.Matches("ns:_log") {
		t.Errorf("template %+v, %v", template, err)
	}
}

func FuzzSystemName(f *testing.F) {
	f.Add("CRM", "crm")
	f.Add("CRM", "crm--130f70ae5b44ed4c")
	f.Add("\u212a", "k\n")
	template, _ := ParseTemplate("log_{system}")
	f.Fuzz(func(t *testing.T, a, b string) {
		table := template.Table(a)
		if _, err := Table(table); err != nil || !template.Matches(table) {
			t.Fatalf("%q gives the table %q: %v", a, table, err)
		}
		if a != b && strings.EqualFold(table, template.Table(b)) {
			t.Fatalf("%q and %q share the table %s", a, b, table)
		}
	})
}

func FuzzAppendTime(f *testing.F) {
	for _, seconds := range []int64{-62135596799, -1, 0, 1767366245, 253402300799} {
		f.Add(seconds, uint32(123456789))
		f.Add(seconds, uint32(5))
	}
	f.Fuzz(func(t *testing.T, seconds int64, nanos uint32) {
		at := time.Unix(seconds%1e12, int64(nanos%1e9))
		if year := at.UTC().Year(); year < 1 || year > 9999 || at.IsZero() {
			return
		}
		want := strings.Replace(at.UTC().Format("20060102150405.000000000"), ".", "", 1)
		if got := string(AppendTime(nil, at)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}
