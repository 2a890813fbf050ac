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

// A rotator's steps fall between the follower's in every order. The rest of the line must never pass for a whole line.
func TestTheRestOfALineIsNeverTakenForAWholeLine(t *testing.T) {
	copyTruncate := func(r *rig) { r.copy("a.log", "a.log.1"); r.truncate("a.log") }
	compress := func(r *rig) { r.compress("a.log.1", "a.log.1.gz") }
	rest := func(r *rig) { r.append("a.log", "hunter2\n") }
	for name, c := range map[string]struct {
		rotate func(*rig)
		want   string
	}{
		"the copy is read, then compressed": {func(r *rig) { copyTruncate(r); r.take(0); compress(r); rest(r) }, "password="},
		"compressed after the poll":         {func(r *rig) { copyTruncate(r); r.take(0); rest(r); r.poll(0); compress(r) }, "password="},
		"the copy is found late": {func(r *rig) {
			r.append("a.log", "'a ")
			copyTruncate(r)
			r.rename("a.log.1", "../away")
			rest(r)
			r.poll(0)
			r.rename("../away", "a.log.1")
		}, "password='a "},
		"the archive is newer": {func(r *rig) {
			copyTruncate(r)
			rest(r)
			r.put("a.log.1.gz", pack(r, ".gz", r.text("a.log.1")))
			r.remove("a.log.1")
		}, "password="},
		"no copy of a flushed line": {func(r *rig) { r.take(2 * time.Hour); r.truncate("a.log"); r.take(0); r.take(time.Minute); rest(r) }, "password="},
		"no copy after a restart":   {func(r *rig) { r.ackAll(); r.must(r.stop()); r.truncate("a.log"); rest(r); r.poll(0) }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.cfg.LookBack, r.cfg.Paths = true, []string{r.path("a.log")}
			r.append("a.log", "first\n")
			r.take(0)
			r.append("a.log", "password=")
			r.take(0)
			c.rotate(r)
			lines := slices.Concat(r.readChunks(9), r.take(0), r.take(time.Second), r.take(time.Minute))
			i := slices.IndexFunc(lines, func(line Record) bool { return line.Text == "hunter2" })
			if i < 0 || lines[i].Before == nil {
				t.Fatalf("no rest of a line among %q", texts(lines))
			}
			if got := *lines[i].Before; got != c.want {
				t.Errorf("Before is %q, want %q", got, c.want)
			}
		})
	}
}
