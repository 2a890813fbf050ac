package main

import (
	"errors"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology/topotest"
)

func TestEachLineCountsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tt := topotest.New(t, wordCount(kafka.Config{}, io.Discard))
		lines := topotest.Feed[kafka.Record](tt, "lines")
		printed := topotest.Sink[Count](tt, "print")
		wantTotal := func(n int) {
			t.Helper()
			tt.Advance(2 * time.Second)
			if got, want := printed.Take(), []Count{{"again", n}}; !slices.Equal(got, want) {
				t.Errorf("printed %v, want %v", got, want)
			}
		}

		tt.FailAfter("split", errors.New("a lost ack"))
		lines.Send(kafka.Record{Value: []byte("again")})
		wantTotal(1)

		lines.Send(kafka.Record{Value: []byte("again again")})
		tt.Crash()
		wantTotal(3)
	})
}
