package tail

import (
	"regexp"
	"slices"
	"testing"
	"time"
)

func TestARecordIsGivenItsStartInThePreviousFile(t *testing.T) {
	rename := func(r *rig) { r.rename("a.log", "a.log.1") }
	copyTruncate := func(r *rig) { r.copy("a.log", "a.log.1"); r.truncate("a.log") }
	truncate := func(r *rig) { r.truncate("a.log") }
	for name, c := range map[string]struct {
		old, next string
		rotate    func(*rig)
		want      []string // each record of the new file, after its Before
	}{
		"a whole record":  {"1 a\n", "2 b\n", rename, []string{"2 b"}},
		"later lines":     {"0\n1 a\n", "b\nc\n2 d\n", rename, []string{"1 a\n|b", "1 a\nb\n|c", "2 d"}},
		"half a line":     {"0\n1 a", "2\n3\n", copyTruncate, []string{"1 a|2", "3"}},
		"no copy":         {"0\n1 a", "2\n3\n", truncate, []string{"1 a|2", "3"}},
		"a hole":          {"0\n1 a", "\x00\x00\x00\x00\x002\n", copyTruncate, []string{"1 a|2"}},
		"an unknown file": {"", " b\n2 d\n", truncate, []string{"| b", "2 d"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.cfg.LookBack, r.cfg.StartsRecord = true, regexp.MustCompile(`^\d`).Match
			r.append("a.log", c.old)
			r.take(0)
			c.rotate(r)
			r.append("a.log", c.next)
			var got []string
			for _, line := range slices.Concat(r.take(time.Second), r.take(time.Minute), r.take(time.Hour)) {
				switch {
				case line.Text == "0":
				case line.Text == "1 a":
					if half := c.old[len(c.old)-1] != '\n'; line.Unfinished != half {
						t.Errorf("Unfinished is %v", line.Unfinished)
					}
				case line.Before != nil:
					got = append(got, *line.Before+"|"+line.Text)
				default:
					got = append(got, line.Text)
				}
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
