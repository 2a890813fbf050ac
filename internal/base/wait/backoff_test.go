package wait

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"
)

func TestDelayDoublesUpToMax(t *testing.T) {
	b := Backoff{First: time.Second, Max: 5 * time.Second}
	for n, seconds := range map[int]int{1: 1, 2: 2, 3: 4, 4: 5, 64: 5, 1 << 30: 5} {
		if got, want := b.Delay(n), time.Duration(seconds)*time.Second; got != want {
			t.Errorf("Delay(%d) = %v, want %v", n, got, want)
		}
	}
}

func TestRetryStops(t *testing.T) {
	for name, c := range map[string]struct {
		backoff   Backoff
		err, want error
		tries     int
	}{
		"on success":           {tries: 1},
		"on a permanent error": {err: Permanent(io.EOF), want: io.EOF, tries: 1},
		"after Tries":          {backoff: Backoff{Tries: 3}, err: io.EOF, want: io.EOF, tries: 3},
		"before Timeout":       {backoff: Backoff{Timeout: 90 * time.Second}, err: io.EOF, want: io.EOF, tries: 2},
		"when ctx ends":        {err: io.EOF, want: context.DeadlineExceeded, tries: 5},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 270*time.Second)
			defer cancel()
			c.backoff.First, c.backoff.Max = time.Minute, time.Minute
			calls := 0
			tries, err := Retry(ctx, c.backoff, func() (int, error) {
				calls++
				return calls, c.err
			})
			if tries != c.tries || !errors.Is(err, c.want) {
				t.Errorf("%s: got %d tries and %v, want %d and %v", name, tries, err, c.tries, c.want)
			}
		})
	}
}
