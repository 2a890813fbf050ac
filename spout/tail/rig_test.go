package tail

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is a folder of logs, a folder of positions, a clock, and the task of the followers that read them.
// It drives a follower by hand, so no test of it waits or races.
type rig struct {
	testing.TB
	logs, state string
	host        string
	moved       bool // the result of MovedFrom
	cfg         Config
	skipped     time.Duration // how far the clock has been put forward
	started     time.Time

	f     *follower
	marks []*mark // of the records that f has emitted

	note             [2]string // the last arguments of SetNote
	problems         sync.Map
	logged           logBuffer
	lost             atomic.Uint64 // bytes, over all its followers
	vanished, unseen atomic.Uint64 // likewise, the other counters
}

// A logBuffer collects what followers log, from any goroutine.
type logBuffer struct {
	sync.Mutex
	text []byte
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	b.text = append(b.text, p...)
	return len(p), nil
}

func newRig(tb testing.TB) *rig {
	r := &rig{TB: tb, logs: realPath(tb.TempDir()), state: tb.TempDir(), started: time.Now().Add(time.Hour)}
	r.cfg = Config{Paths: []string{r.path("*")}}
	tb.Cleanup(r.crash)
	return r
}

func (r *rig) Logger() *slog.Logger                 { return slog.New(slog.NewTextHandler(&r.logged, nil)) }
func (r *rig) SetProblem(subject string, err error) { r.problems.Store(subject, err) }
func (r *rig) SetGauge(string, float64)             {}
func (r *rig) HostID() string                       { return cmp.Or(r.host, "here") }
func (r *rig) MovedFrom([]string) bool              { return r.moved }
func (r *rig) SetNote(partition, note string)       { r.note = [2]string{partition, note} }
func (r *rig) CheckpointStore() (string, string)    { return "the store", "the state" }
func (r *rig) now() time.Time                       { return r.started.Add(r.skipped) }
func (r *rig) path(name string) string              { return filepath.Join(r.logs, name) }

func (r *rig) problem(subject string) error {
	stored, _ := r.problems.Load(subject)
	err, _ := stored.(error)
	return err
}

func (r *rig) Add(counter string, n uint64) {
	switch counter {
	case lostBytes:
		r.lost.Add(n)
	case lostUnseen:
		r.unseen.Add(n)
	case vanishedFiles:
		r.vanished.Add(n)
	}
}

func (r *rig) wantLost(want int) {
	r.Helper()
	if got := r.lost.Load(); got != uint64(want) {
		r.Errorf("%d bytes are lost, want %d", got, want)
	}
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) append(name, text string) {
	r.Helper()
	r.must(os.MkdirAll(filepath.Dir(r.path(name)), 0o755))
	f, err := os.OpenFile(r.path(name), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	r.must(err)
	_, err = f.WriteString(text)
	r.must(errors.Join(err, f.Close()))
}

func (r *rig) rename(from, to string) { r.Helper(); r.must(os.Rename(r.path(from), r.path(to))) }
func (r *rig) remove(name string)     { r.Helper(); r.must(os.Remove(r.path(name))) }
func (r *rig) truncate(name string)   { r.Helper(); r.must(os.Truncate(r.path(name), 0)) }

func (r *rig) copy(from, to string) {
	r.Helper()
	data, err := os.ReadFile(r.path(from))
	r.must(err)
	r.append(to, string(data))
}

// poll advances the clock, starts the follower if need be, and makes it scan everything.
func (r *rig) poll(after time.Duration) {
	r.Helper()
	r.skipped += after
	if r.f == nil {
		var err error
		r.f, err = newFollower(r.cfg, r.state, r, r.now)
		r.must(err)
	}
	r.f.poll(events{moved: true})
}

// readChunks returns the records of up to n calls of readNext.
func (r *rig) readChunks(n int) (lines []Record) {
	for range n {
		b, ok := r.f.readNext(nil)
		if !ok {
			break
		}
		lines = append(lines, b.lines...)
		for i := range b.marks {
			r.marks = append(r.marks, &b.marks[i])
		}
	}
	return lines
}

// take returns all that the follower gives after some time has passed, and acks none of it.
func (r *rig) take(after time.Duration) (lines []Record) {
	r.Helper()
	for range 3 { // one poll, one for what reading has found out, and one for what a backlog has delayed
		r.poll(after)
		lines, after = append(lines, r.readChunks(1<<20)...), 0
	}
	return lines
}

// expect takes records and checks their text.
func (r *rig) expect(after time.Duration, want ...string) []Record {
	r.Helper()
	lines := r.take(after)
	r.wantTexts(lines, want...)
	return lines
}

func (r *rig) wantTexts(lines []Record, want ...string) {
	r.Helper()
	if got := texts(lines); !slices.Equal(got, want) {
		r.Fatalf("records %.40q, want %.40q", got, want)
	}
}

func texts(lines []Record) (all []string) {
	for _, line := range lines {
		all = append(all, line.Text)
	}
	return all
}

func (r *rig) ackAll() {
	for _, m := range r.marks {
		m.acked.Store(true)
	}
	r.marks = nil
}

// stop ends the follower cleanly.
func (r *rig) stop() error {
	defer func() { r.f, r.marks = nil, nil }()
	return r.f.close()
}

// crash ends the follower, if there is one, without its last save.
func (r *rig) crash() {
	if r.f == nil {
		return
	}
	for _, f := range r.f.files {
		r.f.release(f)
	}
	r.must(r.f.store.close())
	r.f, r.marks = nil, nil
}

// run is a whole run that acks everything.
func (r *rig) run(want ...string) []Record {
	r.Helper()
	lines := r.expect(0, want...)
	r.ackAll()
	r.must(r.stop())
	return lines
}
