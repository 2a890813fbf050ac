package tail

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/topo/topo/internal/base/printable"
)

const (
	// linger is how long a file that has been read stays open after its last write. An open file can be followed
	// wherever it is moved.
	linger = 30 * time.Second

	// The minimum time between polls grows with the number of files, since each poll that finds new bytes rewrites the
	// positions of all files.
	pollGap, pollGapPerFile = 100 * time.Millisecond, 500 * time.Microsecond
	// saveEvery is how far the saved positions may be behind the acks.
	saveEvery = time.Second
)

// host is the part of topology.Task that the follower uses.
type host interface {
	SetProblem(subject string, err error)
	SetGauge(name string, value float64)
	Add(counter string, n uint64)
	Logger() *slog.Logger
	HostID() string
	MovedFrom(hosts []string) bool
	SetNote(partition, note string)
	CheckpointStore() (url, stateID string)
}

// The counters of a task.
const (
	lostBytes     = "lost_bytes"
	lostUnseen    = "lost_unseen"
	vanishedFiles = "vanished_files"
	cutRecords    = "cut_records"
)

// A follower tracks the files and reads them. It belongs to one goroutine, which alternates between two methods:
//
//   - poll finds new files, new bytes and rotations, and saves the new bytes' ranges as segments.
//   - readNext reads one chunk of one file's segments. Files are read round-robin, so a busy one starves no other.
//
// readNext never consults the clock or the state of the disk, which is why a replay gives the same records.
type follower struct {
	cfg      Config
	dialect  dialect
	patterns patterns
	store    *store
	host     host
	now      func() time.Time
	runID    uint64          // see lineage
	stop     <-chan struct{} // closed to interrupt a scan; after that, only close may be called

	files []*file
	queue []*file // the files that have a segment to read, in round-robin order
	last  []batch // the final records of files that are gone, flushed from their splitters
	chunk []byte

	lostEnds map[string]*file // by name: see noteLostEnd

	// Archives are read one after another, since unpacking takes memory and cannot start in the middle.
	unpacking *file
	packed    []*file // the archives that wait until unpacking is free

	held        int
	budget      *budget
	writers     writers
	diskIsShort func(*openFile) bool

	resumed       bool // the topology has state, and checkpoints say where to read from
	afterState    bool // this run has no state, but an earlier run had
	firstRun      bool // there were no saved positions, and there has been no scan
	expired       expired
	flume         []flumePosition
	pendingCopies map[inode]pendingCopy
	inspected     scanCache[inspection]
	heads         scanCache[[]byte] // the first bytes of archives
	byLogName     nameIndex         // see logsBehind
	empty         map[string]string // by path: the names of matched files that are too empty to fingerprint
	folders       map[string]bool   // the folders to watch

	seenUntil time.Time // the last save before this run
	skipUntil time.Time // see plainOnlyUntil

	polled, scanned, saved time.Time
	scanGap                time.Duration // the minimum time between scans, which grows with their cost
	mustScan               bool
	dirty                  bool // the saved positions are out of date
	mustSave               bool // the saved positions lack a segment, so nothing may be read

	found, shown problems // what the last scan found; what the host was last told
	saveErr      error
	losses       problems
	cut          int64 // the number of records that were cut

	partitionList atomic.Pointer[partitionList] // nil unless it is resumed; any goroutine may load it
}

// A batch is the records that one readNext returns.
type batch struct {
	lines []Record
	marks []mark
	// In a topology with state there are no marks, and the partition takes the acks.
	partition *partition
}

func (b *batch) receipt(i int) Receipt {
	r := Receipt{partition: b.partition, end: b.lines[i].End}
	if b.marks != nil {
		r.mark = &b.marks[i]
	}
	return r
}

// newFollower locks the positions in dir, and returns a follower that continues from them.
func newFollower(cfg Config, dir string, host host, now func() time.Time) (*follower, error) {
	s := storeIn(dir)
	switch locked, err := s.lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("lock %s: %w", s.path, err)
	case !locked:
		return nil, fmt.Errorf("%s: %w", s.path, errLocked)
	}
	r, err := loadFollower(cfg, s, host, now)
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	return r, nil
}

// loadFollower returns a follower that continues from the positions in s. It does not lock them.
func loadFollower(cfg Config, s *store, host host, now func() time.Time) (r *follower, err error) {
	cfg.Wait, cfg.Poll = cmp.Or(cfg.Wait, defaultWait), cmp.Or(cfg.Poll, defaultPoll)
	r = &follower{
		cfg: cfg, store: s, host: host, now: now, runID: rand.Uint64(),
		chunk: make([]byte, chunkBytes), mustScan: true, losses: problems{},
		budget: processBudget(), diskIsShort: diskIsShort,
	}
	host.Add(lostBytes, 0) // Prometheus sees no increase in a series that starts above zero
	host.Add(lostUnseen, 0)
	host.Add(vanishedFiles, 0)
	host.Add(cutRecords, 0)
	if r.dialect, err = cfg.dialect(); err != nil {
		return nil, err
	}
	if r.patterns, err = newPatterns(cfg); err != nil {
		return nil, err
	}
	if err = r.loadPositions(); err != nil {
		return nil, err
	}
	for _, p := range s.Files {
		f := &file{position: *p, changed: now()}
		selecting := r.patterns.selecting(f.Name)
		if f.ignored = selecting == ""; !f.ignored && !slices.Contains(cfg.Paths, f.Pattern) {
			f.Pattern = selecting
		}
		r.files = append(r.files, f)
	}
	r.markLiveLogs()
	return r, nil
}

func (r *follower) loadPositions() (err error) {
	s := r.store
	if err := s.load(); err != nil {
		return err
	}
	r.firstRun, r.seenUntil, r.skipUntil = s.savedAt.IsZero(), s.savedAt, s.plainOnlyUntil()
	if s.Since == nil {
		s.Since = map[string]time.Time{}
	}
	if h := r.cfg.Handover; h != nil {
		r.dirty, s.Destinations = !slices.Equal(s.Destinations, h.Destinations), h.Destinations
		if err := r.takeOver(); err != nil {
			return err
		}
	}
	if r.firstRun && r.cfg.FlumePositionsFile != "" {
		r.flume, err = readFlumePositions(r.cfg.FlumePositionsFile)
	}
	return err
}

// nextPoll returns when to poll again. That is soon if there are events, unsaved changes or active files.
func (r *follower) nextPoll(events bool) time.Time {
	soon := r.polled.Add(pollGap + time.Duration(len(r.files))*pollGapPerFile)
	if events || r.mustScan || r.dirty || slices.ContainsFunc(r.files, (*file).active) {
		return soon
	}
	return later(soon, r.scanned.Add(max(r.cfg.Poll, r.scanGap)))
}

// active reports whether f needs to be refreshed at every poll.
func (f *file) active() bool {
	return f.handle != nil || f.unacked() || f.readable() && f.err == nil && !f.idle()
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// poll brings the follower up to date with the disk. It refreshes the active files and those that the events name, and
// runs a full scan when one is due.
func (r *follower) poll(events events) {
	r.mustScan = r.mustScan || events.moved || !r.cfg.StopAtEnd && r.now().Sub(r.scanned) >= r.cfg.Poll
	for path := range events.written {
		r.mustScan = r.mustScan || r.empty[path] != ""
	}
	if !r.scanned.IsZero() {
		for _, f := range r.files {
			if f.readable() && (f.active() || events.written[f.Path]) {
				r.refresh(f)
			}
		}
	}
	if r.mustScan && r.now().Sub(r.scanned) >= r.scanGap {
		r.scan()
	}
	if r.stopped() {
		return
	}

	r.byLogName = nil
	for _, f := range r.files {
		r.dirty = f.advanceOffset() || r.dirty
		if f.delaying && f.drained() {
			f.delaying, r.mustScan = false, true
		}
		if f.readable() {
			r.seedChecksums(f)
			r.extend(f)
			r.closeIfIdle(f)
		}
		if f.readable() && f.unread() && !f.queued && (f.err == nil || !r.cfg.StopAtEnd) {
			f.queued, r.queue = true, append(r.queue, f)
		}
	}
	r.files = slices.DeleteFunc(r.files, r.forget)
	if r.mustSave || r.dirty && r.now().Sub(r.saved) >= saveEvery {
		r.save()
	}
	r.report()
	r.polled = r.now() // measure the gap from the end, or a slow poll would leave no time to read
	r.publishPartitions()
}

func (r *follower) stopped() bool {
	select {
	case <-r.stop:
		return true
	default:
		return false
	}
}

// extend adds a segment for f's new bytes, or a segment that ends its last record.
func (r *follower) extend(f *file) {
	upTo, end := f.Content.Size, continues
	switch quiet := r.now().Sub(f.changed); {
	case f.sealed || f.finished() || f.err != nil:
		f.sealed = r.cfg.StopAtEnd
		return
	case r.awaitsLog(f) || r.awaitsPrevious(f):
		return
	case f.unread(): // a backlog gets no new segment until it has been read, which keeps the list short
		return
	case f.copied || f.Packed > 0:
		end = endsLine
	case f.unreadBytes() > 0 && !f.bounded:
		f.holding, f.bounded = false, r.cfg.StopAtEnd
	case r.cfg.StopAtEnd: // there is no time to watch the file, so its modification time counts too
		upTo, end, f.sealed = f.read(), r.ending(f, max(quiet, r.now().Sub(f.Modified))), true
	case quiet < r.cfg.Wait: // the wait applies only at the file's end, so a slow sink cannot end a record
		return
	default:
		end = r.ending(f, quiet)
	}
	if f.addSegment(r.now(), upTo, end) {
		r.dirty, r.mustSave = true, true
	}
}

// done reports whether a run with StopAtEnd has read everything. It is valid only after a poll.
func (r *follower) done() bool {
	return r.cfg.StopAtEnd && !r.mustScan && !r.mustSave && len(r.queue)+len(r.last) == 0 && !r.awaitsEnding()
}

// awaitsEnding reports whether a run with StopAtEnd needs another poll to decide how some file ends.
func (r *follower) awaitsEnding() bool {
	return r.cfg.StopAtEnd && slices.ContainsFunc(r.files, func(f *file) bool {
		return f.readable() && f.err == nil && !f.sealed && !f.unread() && !f.finished()
	})
}

func (r *follower) save() {
	positions := make([]*position, len(r.files))
	for i, f := range r.files {
		positions[i] = &f.position
		_ = r.saveChecksums(f) // checksums are optional, and saving the positions reports a failing disk
	}
	if r.saved, r.saveErr = r.now(), r.store.save(positions); r.saveErr == nil {
		r.dirty, r.mustSave = false, false
		r.publishRevision()
		r.releaseExpired()
	}
}

// report brings the task's problems and gauges up to date.
func (r *follower) report() {
	current := problems{}
	maps.Copy(current, r.found)
	if r.saveErr != nil {
		current["positions"] = r.saveErr
	}
	var files, unread int64
	for _, f := range r.files {
		if f.err != nil {
			current[f.Name] = notRead(f.Name, f.err)
		} else if !f.deleted.IsZero() && f.unreadBytes() > 0 && r.now().Sub(f.deleted) >= lineWait {
			current["deleted "+f.Name] = fmt.Errorf("%q is deleted, but keeps its disk space until the rest of it has "+
				"been read", f.Name)
		}
		if f.readable() {
			files, unread = files+1, unread+f.unreadBytes()
		}
	}
	for subject := range r.shown {
		if current[subject] == nil {
			r.host.SetProblem(subject, nil)
		}
	}
	for subject, err := range current {
		r.host.SetProblem(subject, err)
	}
	r.shown = current
	r.host.SetGauge("files", float64(files))
	r.host.SetGauge("unread_bytes", float64(unread))
}

// close saves and unlocks the positions. With StopAtEnd, it also returns an error for anything that was not read.
func (r *follower) close() error {
	for _, f := range r.files {
		r.dirty = f.advanceOffset() || r.dirty
		r.release(f)
	}
	if r.dirty && !r.firstRun { // after an interrupted first scan, the next run must be a first run again
		r.save()
	}
	failures := problems{"positions": r.saveErr}
	if r.cfg.StopAtEnd {
		r.reportUnfinished()
		maps.Copy(failures, r.losses)
		for subject, err := range r.shown {
			if subject != "positions" && !errors.Is(err, errNoMatch) && !errors.Is(err, errCompressed) {
				failures[subject] = err
			}
		}
	}
	return errors.Join(failures.join(), r.store.close())
}

// validPath makes a path the same before and after it has been through the position file, which is JSON.
func validPath(path string) string { return printable.UTF8(path) }
