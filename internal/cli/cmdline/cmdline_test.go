package cmdline

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/cobra"
)

func TestExitStatuses(t *testing.T) {
	failed, partial := errors.New("failed"), ExitError{3, errors.New("partial")}
	for _, tc := range []struct {
		args        string
		before, run error
		want        int
	}{
		{args: "do -o JSON -o JSON", want: 0},
		{args: "do", run: failed, want: 1},
		{args: "do", run: errors.Join(partial, failed), want: 1},
		{args: "do", run: partial, want: 3},
		{args: "do", run: Usagef("wrong"), want: 2},
		{args: "do", before: failed, want: 2},
		{args: "undo", want: 2},
		{args: "do -o yaml", want: 2},
		{args: "do -o json -o table", want: 2},
	} {
		root, do := &cobra.Command{Use: "program"}, &cobra.Command{
			Use:     "do",
			PreRunE: func(*cobra.Command, []string) error { return tc.before },
			RunE:    func(*cobra.Command, []string) error { return tc.run },
		}
		OutputFlag(do, new(Format), "table", "json")
		root.AddCommand(do)
		RefuseRepeats(root)
		root.SetArgs(strings.Fields(tc.args))
		root.SetErr(io.Discard)
		reported := 0
		got := Run(t.Context(), root, func(_ error, status int) { reported = status })
		if got != tc.want || reported != tc.want {
			t.Errorf("%+v: the status is %d, and was reported as %d", tc, got, reported)
		}
	}
}

func TestTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // whose clock stands at the start of 2000
		for _, tc := range []struct{ text, lenient, zoned string }{
			{"2026-03-01 08:00:00+08:00", "2026-03-01 00:00:00", "2026-03-01 00:00:00"},
			{"2026-03-01", "2026-03-01 00:00:00", "2026-03-01 00:00:00"},
			{"2026-03-01T08:00", "2026-03-01 08:00:00", "refused"},
			{"1d12h", "1999-12-30 12:00:00", "1999-12-30 12:00:00"},
			{"0s", "refused", "2000-01-01 00:00:00"},
			{"-1h", "refused", "refused"},
		} {
			show := func(at time.Time, err error) string {
				if err != nil {
					return "refused"
				}
				return at.UTC().Format(time.DateTime)
			}
			var at time.Time
			err := Time(&at)(tc.text)
			if lenient, zoned := show(at, err), show(ParseZonedTime(tc.text)); lenient != tc.lenient || zoned != tc.zoned {
				t.Errorf("%+v: got %s and %s", tc, lenient, zoned)
			}
		}
	})
}
