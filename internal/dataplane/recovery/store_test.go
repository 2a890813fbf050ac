package recovery

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/observe/metrics"
	"github.com/topo/topo/internal/storage/objects"
	"github.com/topo/topo/internal/storage/s3creds"
)

func TestTheStoreIsAProblemWhileAnyCallIsSlow(t *testing.T) {
	store, err := objects.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		w := &Worker{store: store, problems: engine.NewBoard(slog.New(slog.DiscardHandler))}
		for _, takes := range []time.Duration{time.Second, 15 * time.Second, 25 * time.Second} {
			go func() { _ = w.retryStore(t.Context(), func() error { time.Sleep(takes); return nil }) }()
		}
		for i, want := range []bool{false, true, true, false} {
			time.Sleep(7 * time.Second)
			problems := w.problems.Problems()
			if got := len(problems) == 1 && problems[0].GetSubject() == metrics.SubjectSlowStore; got != want {
				t.Errorf("after %d s the problems are %v", 7*(i+1), problems)
			}
		}
	})
}

func TestAStoreThatDeniesAccessNamesTheUser(t *testing.T) {
	store, err := objects.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		w := &Worker{store: store, problems: engine.NewBoard(slog.New(slog.DiscardHandler))}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_ = w.retryStore(ctx, func() error { return fs.ErrPermission })
		want := "permission denied: the user " + userName() + " must be able to write there; retrying"
		if problems := w.problems.Problems(); len(problems) != 1 || problems[0].GetError() != want {
			t.Errorf("the problems are %v", problems)
		}
	})
}

func TestARetriedErrorSaysSoAndHalfAKeyPairIsNotRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &Worker{problems: engine.NewBoard(slog.New(slog.DiscardHandler))}
		results, shown := []error{errors.New("refused"), s3creds.ErrHalfPair, nil}, ""
		err := w.retryStore(t.Context(), func() (err error) {
			for _, p := range w.problems.Problems() {
				shown = p.GetError()
			}
			err, results = results[0], results[1:]
			return err
		})
		if shown != "refused; retrying" || !errors.Is(err, s3creds.ErrHalfPair) {
			t.Errorf("the problem was %q, and the result %v", shown, err)
		}
	})
}
