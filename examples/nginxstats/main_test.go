package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/logs"
	"github.com/topo/topo/topology/topotest"
)

// start is before the clock of a synctest bubble.
var start = time.Date(1999, time.March, 14, 9, 0, 0, 0, time.FixedZone("", 8*3600))

type hit struct {
	client, page, agent string
	at                  time.Time
}

const masked = "?token=***&tel=*** HTTP/1.1"

func (h hit) record() string {
	return strings.Join([]string{
		h.at.Format("02/Jan/2006:15:04:05 -0700"), "GET " + h.page + "?token=8f14e45fceea167a&tel=13800138000 HTTP/1.1", "GET",
		"", "", "-", h.client, h.agent, h.at.Format(time.RFC3339), "10.0.0.1", "sid=c9f0f895fb98ab91",
	}, "#CS#")
}

// site is the program's topology, with the test in the place of both topics.
type site struct {
	*topotest.Tester
	t   *testing.T
	in  *topotest.Source[logs.Record]
	out *topotest.Output[logs.Record]
}

func onSite(t *testing.T, test func(site)) {
	synctest.Test(t, func(t *testing.T) {
		topo, err := build(parseFlags(strings.Fields("--window 2m --delay 5s --requests 3 --pages 2 --agents 1")))
		if err != nil {
			t.Fatal(err)
		}
		tt := topotest.New(t, topo)
		test(site{tt, t, topotest.Feed[logs.Record](tt, "nginx"), topotest.Sink[logs.Record](tt, "crawlers")})
	})
}

// send gives the text a time in Kafka that is months after the requests.
func (s site) send(text string) { s.in.Send(logs.Record{Message: text, Time: time.Now()}) }

func (s site) get(second int, client, page, agent string) {
	s.send(hit{client, page, agent, start.Add(time.Duration(second) * time.Second)}.record())
}

// want checks the suspects since the last call, and returns them.
func (s site) want(want ...string) []logs.Record {
	s.t.Helper()
	var got []string
	records := s.out.Take()
	for _, r := range records {
		field := func(name string) string { v, _ := r.Field(name); return v }
		got = append(got, fmt.Sprintf("%s %s: %s/%s/%s over %s, last %s", r.Time.Sub(start), r.Key,
			field("requests"), field("pages"), field("agents"), field("over"), strings.TrimSuffix(r.Message, masked)))
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		s.t.Errorf("got the suspects %q, want %q", got, want)
	}
	return records
}

func TestEachLimitMakesASuspectWhileItsRequestsAreInTheWindow(t *testing.T) {
	onSite(t, func(s site) {
		for i, second := range []int{50, 55, 61, 59} {
			s.get(second, "192.0.2.1", "/price", "curl")
			s.get(second, "192.0.2.2", fmt.Sprint("/item/", min(i, 2)), "Firefox")
		}
		s.get(60, "192.0.2.3", "/", "Firefox")
		s.get(61, "192.0.2.3", "/", "Safari")
		s.get(124, "192.0.2.4", "/", "Firefox")
		s.want("1m0s 192.0.2.2: 3/3/1 over pages, last GET /item/2")
		s.get(125, "192.0.2.4", "/", "Firefox")
		s.want(
			"2m0s 192.0.2.1: 4/1/1 over requests, last GET /price",
			"2m0s 192.0.2.2: 4/3/1 over requests,pages, last GET /item/2",
			"2m0s 192.0.2.3: 2/1/2 over agents, last GET /")
		s.in.End()
		s.want("3m0s 192.0.2.3: 2/1/2 over agents, last GET /")
	})
}

func TestACrashCountsNothingTwiceAndRepeatsASuspectUnderItsID(t *testing.T) {
	onSite(t, func(s site) {
		s.get(1, "192.0.2.1", "/", "Firefox")
		s.Advance(10 * time.Second) // for a checkpoint
		s.get(2, "192.0.2.1", "/", "Safari")
		s.get(65, "192.0.2.4", "/", "Firefox")
		first := s.want("1m0s 192.0.2.1: 2/1/2 over agents, last GET /")
		s.Crash()
		s.Advance(10 * time.Second)
		again := s.want("1m0s 192.0.2.1: 2/1/2 over agents, last GET /")
		s.in.End()
		next := s.want("2m0s 192.0.2.1: 2/1/2 over agents, last GET /")
		if !s.t.Failed() && (again[0].ID != first[0].ID || next[0].ID == first[0].ID) {
			s.t.Errorf("a window has the ids %s and %s, and the next has %s", first[0].ID, again[0].ID, next[0].ID)
		}
	})
}

func TestBadRecordsAreDeadLettersAndMakeNoOthersLate(t *testing.T) {
	onSite(t, func(s site) {
		for reason, text := range map[string]string{
			"has 2 columns":        "too#CS#few",
			"cannot read the time": strings.ReplaceAll(hit{"192.0.2.1", "/", "Opera", start}.record(), "1999", "never"),
			"names no client":      hit{"-", "/", "Opera", start}.record(),
		} {
			s.send(text)
			s.Advance(time.Second)
			if letters := s.DeadLetters(); len(letters) != 1 || !strings.Contains(letters[0].Error, reason) {
				s.t.Errorf("got the dead letters %v, want one that says %q", letters, reason)
			}
		}
		s.get(1, "192.0.2.1", "/", "Firefox")
		s.get(2, "192.0.2.1", "/", "Safari")
		s.get(65, "192.0.2.4", "/", "Firefox")
		s.want("1m0s 192.0.2.1: 2/1/2 over agents, last GET /")
	})
}

func TestALateRequestIsAMaskedDeadLetter(t *testing.T) {
	onSite(t, func(s site) {
		s.get(65, "192.0.2.4", "/", "Firefox")
		s.get(1, "192.0.2.1", "/price", "curl")
		letters := s.DeadLetters()
		if len(letters) != 1 || !strings.Contains(letters[0].Error, "is late") {
			s.t.Fatalf("got the dead letters %v, want one of a late value", letters)
		}
		if text, err := json.Marshal(letters[0]); err != nil || !strings.Contains(string(text), "GET /price?token=***") {
			s.t.Errorf("the dead letter is %s, with the error %v", text, err)
		}
	})
}
