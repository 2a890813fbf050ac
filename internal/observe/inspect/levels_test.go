package inspect

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

func TestLevelsHoldForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w Worker
		var out strings.Builder
		runtime := w.Logger(slog.New(slog.NewTextHandler(&out, nil)))
		parse := runtime.With("component", "parse").WithGroup("own").With("component", "of the user's")
		set := func(component, level string, d time.Duration) {
			if err := w.levels.apply(&topov1.LogLevelRequest{Component: component, Level: level, Duration: durationpb.New(d)}); err != nil {
				t.Fatal(err)
			}
		}
		// expect takes how many of a debug, an info and an error line each logger writes.
		expect := func(ofRuntime, ofParse int) {
			t.Helper()
			for log, want := range map[*slog.Logger]int{runtime: ofRuntime, parse: ofParse} {
				out.Reset()
				log.Debug("d")
				log.Info("i")
				log.Error("e")
				if strings.Count(out.String(), "\n") != want {
					t.Errorf("want %d lines, got:\n%s", want, &out)
				}
			}
		}
		expect(2, 2)
		set("", "error", time.Hour)
		set("parse", "debug", time.Minute)
		expect(1, 3)
		time.Sleep(time.Minute)
		expect(1, 1)
		set("parse", "debug", time.Minute)
		set("", Reset, time.Minute)
		expect(2, 2)
	})
}

func TestStoredLevels(t *testing.T) {
	var levels []*topov1.LogLevel
	now := time.Now()
	set := func(level, component string, d time.Duration, workers ...uint32) {
		t.Helper()
		var err error
		req := &topov1.LogLevelRequest{Level: level, Component: component, Duration: durationpb.New(d), Workers: workers}
		if levels, err = WithLevel(levels, req, now); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(byWorker ...string) {
		t.Helper()
		for worker, want := range byWorker {
			var got []string
			for _, req := range LevelsFor(levels, uint32(worker), now) {
				got = append(got, req.GetComponent()+"="+req.GetLevel()+" "+req.GetDuration().AsDuration().String())
			}
			if strings.Join(got, ", ") != want {
				t.Errorf("worker %d gets %q, want %q", worker, got, want)
			}
		}
	}
	set("warn", "", 9*time.Second)
	set("debug", "parse", 5*time.Second, 0, 1)
	set("error", "", time.Second, 1)
	expect("=warn 9s, parse=debug 5s", "=error 1s", "=warn 9s")
	now = now.Add(time.Second)
	expect("=warn 8s, parse=debug 4s", "", "=warn 8s")
	set(Reset, "parse", time.Second)
	set(Reset, "", time.Second, 2)
	expect("=warn 8s", "", "")
	set(Reset, "", time.Second)
	if len(levels) > 0 {
		t.Errorf("a reset leaves %v", levels)
	}
}
