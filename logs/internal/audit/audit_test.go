package audit

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/topo/topo/logs/internal/layout"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func timeAt(offset int) time.Time { return epoch.Add(time.Duration(offset) * time.Second) }

func idAt(partition, offset int, value string) string {
	return layout.KafkaID("t", int32(partition), int64(offset), nil, []byte(value), time.Time{})
}

func accounts(t rapid.TB, a *Auditor) (all []Account) {
	defer a.Close()
	if err := a.Accounts(context.Background(), func(account Account) error { all = append(all, account); return nil }); err != nil {
		t.Fatal(err)
	}
	return all
}

func must(t rapid.TB, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

// A script has a letter for each offset of a partition, in upper case if Kafka no longer has it:
//
//	s stored, e stored and about to expire, d a dead letter, r dropped by a rule, x absent, h no record,
//	o absent, and its offset has a row from an earlier topic
//
// The pipeline has acked all before a space.
func play(t rapid.TB, a *Auditor, partition int, script string) {
	s := a.streams[partition]
	s.Origin, s.Numbered, s.Sinks = layout.KafkaOrigin("t", int32(partition)), true, []int{0}
	s.Acked = int64(strings.IndexByte(script+" ", ' '))
	script = strings.ReplaceAll(script, " ", "")
	s.Held = int64(len(script) - len(strings.TrimLeft(script, "SEDRXH")))
	for offset, c := range strings.ToLower(script) {
		id := idAt(partition, offset, "v")
		switch c {
		case 's', 'e':
			must(t, a.Found(Find{ID: id, Time: timeAt(offset), Expiring: c == 'e'}))
		case 'd':
			must(t, a.Found(Find{ID: id, Time: timeAt(offset), DeadLetter: true}))
		case 'o':
			must(t, a.Found(Find{ID: idAt(partition, offset, "earlier"), Time: timeAt(offset)}))
		}
		if int64(offset) >= s.Held && c != 'h' {
			must(t, a.Expect(partition, Record{Offset: int64(offset), ReadID: id, ID: id, Time: timeAt(offset), Dropped: c == 'r'}))
		}
	}
}

func describe(gaps []Gap) string {
	names := map[Fate]string{
		Expired: "expired", Skipped: "skipped", Unread: "unread", Unknown: "unknown", Lost: "lost", Missing: "missing",
	}
	var texts []string
	for _, g := range gaps {
		texts = append(texts, fmt.Sprintf("%s %d-%d", names[g.Fate], g.First, g.Last))
	}
	return strings.Join(texts, ", ")
}

func TestGaps(t *testing.T) {
	always := func(_, _ time.Time) bool { return true }
	inOrder := Sink{MayHaveExpired: always, ExpiresInOrder: true}
	for _, c := range []struct {
		name, script, want string
		stream             Stream
		sink               Sink
		period             Period
	}{
		{name: "whole", script: "ssdrhs"},
		{name: "deleted rows", script: "xsxxrxs", want: "missing 0-0, missing 2-3, missing 5-5"},
		{name: "an earlier topic's row", script: "sos", want: "missing 1-1"},
		{name: "a crash", script: "ss xsrx", want: "unread 2-2, unread 4-5"},
		{name: "a late start", script: "xrxsxs", stream: Stream{First: 3}, want: "skipped 0-2, missing 4-4"},
		{name: "removed before the start", script: "XXSSs", stream: Stream{First: 2}, want: "skipped 0-1"},
		{name: "removed unread", script: "SXXXDs", stream: Stream{Lost: []Range{{1, 3}}}, want: "lost 1-2, missing 3-3"},
		{name: "removed, with a rule", script: "SXSs", stream: Stream{Excusable: true}, want: "unknown 1-1"},
		{name: "removed, with transactions", script: "SXSshs", want: "unknown 1-1"},
		{name: "removed, with an unknown start", script: "XXSXs", stream: Stream{First: -1}, want: "unknown 0-1, missing 3-3"},
		{name: "expired", script: "XXxrxess", sink: inOrder, want: "expired 0-4"},
		{name: "deleted among lasting rows", script: "xxssxs", sink: inOrder, want: "expired 0-1, missing 4-4"},
		{name: "expiring now", script: "xexsxes", sink: inOrder, want: "expired 0-0, expired 2-2, expired 4-4"},
		{name: "a replayed letter among expired rows", script: "xsxxs", sink: inOrder, want: "expired 0-0, expired 2-3"},
		{
			name: "a pipeline younger than its ttl", script: "SXxx", stream: Stream{Since: timeAt(5)}, want: "missing 1-3",
			sink: Sink{MayHaveExpired: func(_, arrival time.Time) bool { return arrival.Before(epoch) }, ExpiresInOrder: true},
		},
		{name: "expiry by time", script: "ssxs", sink: Sink{MayHaveExpired: always}, want: "expired 2-2"},
		{
			name: "a closed index", script: "xsx", want: "unknown 0-0, missing 2-2",
			sink: Sink{Unreadable: func(t time.Time) bool { return t.Before(timeAt(1)) }},
		},
		{name: "a period", script: "SXSXSxsx", period: Period{timeAt(3), timeAt(7)}, want: "missing 3-3, missing 5-5"},
	} {
		a := New([]*Stream{&c.stream}, []*Sink{&c.sink}, c.period, 1<<20)
		play(t, a, 0, c.script)
		account := accounts(t, a)[0]
		if got := describe(account.Gaps); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
		for _, g := range account.Gaps {
			account.Counts[g.Fate] -= g.Records
		}
		if left := [Fates - Expired]int64(account.Counts[Expired:]); left != [Fates - Expired]int64{} {
			t.Errorf("%s: the counts differ from the gaps by %v", c.name, left)
		}
	}
}

func TestCountsEqualAPlainCalculationOnAnyBudget(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	rapid.Check(t, func(t *rapid.T) {
		scripts := rapid.SliceOfN(rapid.StringMatching(`(S[SDX]{0,20})?[sdrxo]{0,80} [sdrx]{0,20}`), 1, 4).Draw(t, "scripts")
		streams := make([]*Stream, len(scripts))
		for i := range streams {
			streams[i] = new(Stream)
		}
		a := New(streams, []*Sink{{}}, Period{}, rapid.IntRange(500, 20_000).Draw(t, "budget"))
		for i, script := range scripts {
			play(t, a, i, script)
		}
		for i, account := range accounts(t, a) {
			acked, unacked, _ := strings.Cut(strings.ToLower(scripts[i]), " ")
			count := func(text, letters string) (n int64) {
				for _, letter := range letters {
					n += int64(strings.Count(text, string(letter)))
				}
				return n
			}
			want := [Fates]int64{
				Stored: count(acked+unacked, "s"), DeadLettered: count(acked+unacked, "d"), Dropped: count(acked, "r"),
				Missing: count(acked, "xo"), Unread: count(unacked, "rx"),
			}
			if account.Counts != want {
				t.Fatalf("%q: got %v, want %v", scripts[i], account.Counts, want)
			}
		}
	})
}

func TestARowMayHaveTheIDOfAnotherConfiguration(t *testing.T) {
	carried := layout.SplitID(idAt(9, 5, "v"))
	read := carried.Bind([]byte("line"))
	now := layout.SplitID(read).Mask([]byte("present masks"))
	other := layout.SplitID(read).Mask([]byte("other masks"))
	for _, c := range []struct {
		row  Find
		want Fate
	}{
		{Find{ID: now}, Stored},
		{Find{ID: now + "-2"}, Stored},
		{Find{ID: read}, Stored},
		{Find{ID: idAt(9, 5, "v")}, Stored},
		{Find{ID: other, Time: epoch}, Stored},
		{Find{ID: other, Time: timeAt(1)}, Missing},
		{Find{ID: carried.Bind([]byte("forged")), Time: epoch}, Missing},
		{Find{ID: now, Sink: 1}, Missing},
		{Find{ID: now, Sink: 1, DeadLetter: true}, Missing},
		{Find{ID: now, DeadLetter: true}, DeadLettered},
	} {
		a := New([]*Stream{{Sinks: []int{0}, Acked: 1}}, []*Sink{{}, {}}, Period{}, 1<<20)
		must(t, a.Found(c.row))
		must(t, a.Expect(0, Record{ReadID: read, ID: now, Time: epoch}))
		var want [Fates]int64
		want[c.want] = 1
		if got := accounts(t, a)[0].Counts; got != want {
			t.Errorf("%+v: got %v, want %v", c.row, got, want)
		}
	}
}

func TestARecordWithTwoIDsCountsOnce(t *testing.T) {
	a := New([]*Stream{{Sinks: []int{0}, Acked: 3}}, []*Sink{{}}, Period{}, 1<<20)
	for offset := range 3 {
		must(t, a.Expect(0, Record{Offset: int64(offset), ReadID: idAt(0, offset, "v"), ID: fmt.Sprint("event ", offset)}))
	}
	must(t, a.Found(Find{ID: "event 0"}))
	must(t, a.Found(Find{ID: idAt(0, 1, "v"), DeadLetter: true}))
	if got, want := accounts(t, a)[0].Counts, ([Fates]int64{Stored: 1, DeadLettered: 1, Missing: 1}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOnlySoManyGapsAreListed(t *testing.T) {
	a := New([]*Stream{{}}, []*Sink{{}}, Period{}, 1<<20)
	play(t, a, 0, strings.Repeat("sx", MaxGaps+7)+" x")
	account := accounts(t, a)[0]
	if len(account.Gaps) != MaxGaps+1 || account.MoreGaps != 7 || account.Counts[Missing] != MaxGaps+7 {
		t.Errorf("%d gaps and %d more, with the counts %v", len(account.Gaps), account.MoreGaps, account.Counts)
	}
}
