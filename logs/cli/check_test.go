package cli

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestACheckThatHangsIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		began, hang := time.Now(), make(chan error)
		defer close(hang)
		err := bounded(ctx, func(context.Context) error { return <-hang })
		if took := time.Since(began); err == nil || !strings.Contains(err.Error(), "--timeout") || took > 4*time.Second {
			t.Errorf("%v after %v", err, took)
		}
	})
}
