package engine

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"
)

var stateNames = map[string]sourceState{"active": sourceActive, "idle": sourceIdle, "quiet": sourceQuiet}

func parseWatermark(t *testing.T, state, at string) watermark {
	m := watermark{state: stateNames[state]}
	switch n, err := strconv.ParseInt(at, 10, 64); {
	case at == "none":
		m.at = noTime
	case at == "end":
		m.at = endOfTime
	case err != nil:
		t.Fatal(err)
	default:
		m.at = n
	}
	return m
}

// A step of a script is "a active 5" for a watermark of the sender a, or "wait 30s". "= quiet 5" checks the result.
func TestMerger(t *testing.T) {
	const three = "a active 10; b active 50; c active 90; "
	const outage = three + "a quiet 10; b quiet 50; c quiet 90; wait 1h; "
	for name, script := range map[string]string{
		"it waits for every sender": "a active 10; b active 50; = active none; c active 90; = active 10",
		"it is the least":           three + "a active 70; = active 50; b active 99; = active 70",
		"idle holds nothing back":   three + "a idle 10; = active 50; c idle 90; = active 50; b idle 50; = idle 90",
		"it never goes back":        three + "a idle 10; a active 20; = active 50; b active 60; = active 50",
		"ended senders are left out": three + "a active end; = active 50; c active end; b idle 50; = idle 50; " +
			"b active end; = active end",
		"a burst waits for the idle": three + "a idle 10; b idle 50; c idle 90; wait 1h; c active 500; = active 90; " +
			"a active 300; b active 400; = active 300",
		"but not for ever": three + "a idle 10; b idle 50; c idle 90; c active 500; wait 29s; = active 90; wait 1s; = active 500",

		"quiet holds until another advances": three + "a quiet 10; wait 1h; = active 10; c active 91; = active 50",
		"an earlier advance does not count":  three + "c active 91; a quiet 10; c active 91; = active 10",
		"a rise into quiet is no advance":    three + "a quiet 10; b quiet 60; c quiet 95; = quiet 10",
		"a rise into idle is no advance":     three + "a quiet 10; b idle 60; c idle 95; = quiet 10",
		"an end is no advance":               three + "a quiet 10; b active end; c active end; = quiet 10",
		"a rise while idle is an advance":    three + "b idle 50; c idle 90; a quiet 10; c idle 95; = quiet 95",
		"a skipped sender stays skipped":     three + "a quiet 10; b active 60; b quiet 60; c quiet 90; = quiet 60",
		"a skipped sender counts on return":  three + "a quiet 10; b active 60; a active 65; b active 80; = active 65",

		"the first to return does not run away": outage + "c active 500; wait 29s; c active 600; = active 10; " +
			"a active 20; = active 20; b active 55; a active 70; wait 1m; = active 55",
		"the others are skipped in the end": outage + "c active 500; wait 29s; = active 10; wait 1s; = active 500",
		"but only after an advance":         outage + "c active 90; wait 1h; = active 10; c active 91; = active 91",
		"a return into idle is a return":    outage + "c idle 90; c active 500; = active 10; wait 30s; = active 500",
		"skipped senders count again": three + "a quiet 10; b active 60; b quiet 60; c quiet 90; wait 1h; " +
			"c active 500; b active 400; = active 60; wait 30s; = active 400",
		"a sparse sender moves time": outage + "c active 500; wait 29s; c quiet 500; wait 1s; = quiet 500",
		"a flapping sender moves time": outage + "c active 500; c quiet 500; wait 20s; c active 600; c quiet 600; " +
			"wait 10s; = quiet 600",
	} {
		t.Run(name, func(t *testing.T) {
			m, now := newMerger(3, 30*time.Second), time.Duration(1)
			for i, step := range strings.Split(script, "; ") {
				switch words := strings.Fields(step); words[0] {
				case "wait":
					d, _ := time.ParseDuration(words[1])
					now += d
					if at := m.deadline(); at != 0 && at <= now {
						m.settle(at)
					}
				case "=":
					if want := parseWatermark(t, words[1], words[2]); m.merged != want {
						t.Fatalf("step %d: got %+v, want %+v", i+1, m.merged, want)
					}
				default:
					m.set(int(words[0][0]-'a'), parseWatermark(t, words[1], words[2]), now)
				}
			}
		})
	}
}

func TestMergerStandsStillWhateverTheOrderInWhichSendersGoQuiet(t *testing.T) {
	for senders := 1; senders <= 40; senders++ {
		random := rand.New(rand.NewPCG(uint64(senders), 0))
		m, times := newMerger(senders, time.Second), random.Perm(senders)
		for sender, at := range times {
			m.set(sender, watermark{at: int64(at)}, 1)
		}
		for _, sender := range random.Perm(senders) {
			m.set(sender, watermark{at: int64(times[sender]), state: sourceQuiet}, time.Hour)
			if m.merged.at != 0 {
				t.Fatalf("with %d senders, event time jumped to %d", senders, m.merged.at)
			}
		}
		if m.merged.state != sourceQuiet {
			t.Errorf("with %d senders, got %+v", senders, m.merged)
		}
	}
}

func TestMergerEqualsAScanOfItsSenders(t *testing.T) {
	for senders := 1; senders <= 20; senders++ {
		t.Run(fmt.Sprint(senders), func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(senders), 0))
			m, marks, highest := newMerger(senders, 0), make([]watermark, senders), int64(noTime)
			for i := range marks {
				marks[i].at = noTime
			}
			for range 500 {
				sender := random.IntN(senders)
				marks[sender] = watermark{max(marks[sender].at, 0) + random.Int64N(9), sourceState(random.IntN(2))}
				m.set(sender, marks[sender], 1)
				want := watermark{noTime, sourceIdle}
				for _, mark := range marks {
					switch {
					case mark.state == sourceActive && (want.state == sourceIdle || mark.at < want.at):
						want = mark
					case want.state == sourceIdle:
						want.at = max(want.at, mark.at)
					}
				}
				highest = max(highest, want.at)
				want.at = highest
				if m.merged != want {
					t.Fatalf("got %+v, want %+v", m.merged, want)
				}
			}
		})
	}
}
