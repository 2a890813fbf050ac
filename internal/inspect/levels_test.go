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
