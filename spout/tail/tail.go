// Package tail is a spout that follows log files through rotation and restarts, and emits their records: lines, or
// groups of lines such as a stack trace.
//
// A record is identified by its file's origin and its offset. The origin is a number that the spout assigns to a file
// once, and makes durable before it emits any of the file's records. A record that is read again after a crash is the
// same in every field, so a sink that builds its ids from origin and offset stores each record exactly once.
//
// A file keeps its origin when it is renamed, even to a name that no pattern matches. When it is compressed, replaced
// by a longer copy of itself, or copied and truncated, the archive or the copy takes over the origin. Offsets count
// uncompressed bytes. What is written after a truncation has a new origin, and so has an edited file, of which only the
// new and changed records are emitted.
//
// Positions are kept in the component's durable folder, and move only past records that have been acked. Run one task
// on each host, and on a cluster pin it with topology.OnHost or topology.OnEachHost.
//
// In a topology with [topology.State] each file is a partition, and the checkpoint says how far it has been read. The
// durable folder is still needed, to tell which file has which origin.
package tail

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/topo/topo/internal/base/opaque"
	"github.com/topo/topo/topology"
)

// MaxRecordBytes is the highest limit that can be set on the length of a record.
const MaxRecordBytes = 16 << 20

const (
	defaultRecordBytes = 4 << 20
	defaultWait        = time.Second
	defaultPoll        = 5 * time.Second
)

// Config says which files to read, and how. Only Paths is required.
type Config struct {
	// Paths are file names or patterns with *, **, ?, [a-z] and {a,b}. A file that several of them match is read once.
	// Links to folders are followed, except by a pattern with **.
	// A pattern that matches nothing, and a file or folder that cannot be read, are shown as problems.
	Paths []string
	// Exclude are patterns for files to leave out. One with no slash, such as *.gz, is matched against a file's name.
	// Excluding archives keeps old ones out, but the archive of a file that is being read is still read.
	Exclude []string

	// Encoding is a name from the WHATWG Encoding Standard, such as gbk or utf-16le. The default is UTF-8.
	// A byte-order mark at the start of a file overrides it.
	Encoding string
	// StartsRecord, if set, makes a record of each line for which it is true and the lines that follow. It is given
	// the line in UTF-8, must not keep it, and must depend on nothing else. Use [Java], or a regexp's Match method.
	// Until it has been true for a line of a file, [Java] stands in for it.
	StartsRecord func(line []byte) bool
	// NewFramer, if set, takes the place of StartsRecord for records whose bounds depend on more than one line.
	NewFramer func() Framer
	// MaxRecordBytes is the length at which a record is cut into parts. The default is 4 MiB.
	MaxRecordBytes int
	// Wait is how long a file must be quiet before its last record counts as whole. The default is a second.
	// A line with no newline waits until it ends, or until its file is rotated, deleted or closed.
	Wait time.Duration
	// LookBack makes the spout set [Record.Before], for which it reads the end of a rotated file a second time.
	LookBack bool

	// StartAtEnd skips what the files hold when the spout runs for the first time. Files that appear later, even while
	// the spout is stopped, are read from their beginnings.
	StartAtEnd bool
	// FlumePositionsFile names the position file of Flume's TAILDIR source. When the spout runs for the first time, it
	// continues each file from where Flume stopped.
	FlumePositionsFile string
	// StopAtEnd ends the spout at the files' present ends, and makes a file that cannot be read the run's error.
	StopAtEnd bool

	// Poll is the interval between scans for changes that raise no event, as on NFS. The default is 5 s.
	Poll time.Duration
	// KeepDeleted is how long a deleted file is held open, and so keeps its disk space, while back-pressure keeps the
	// spout from reading the rest of it. By default it is given up only after an hour, and only if its disk is short of
	// space.
	KeepDeleted time.Duration

	// Handover, if set, makes the spout continue from the positions of a spout that read its files before.
	Handover *Handover
}

// Record is one record of a file. Blank lines between records are skipped, and so are NULs before a line.
type Record struct {
	// Text is the record in UTF-8, with LF between its lines and none at its end. Bytes that are invalid in the encoding
	// become U+FFFD.
	Text string
	// Raw is the same record as the file holds it. It must not be changed, since Text may share its memory.
	Raw []byte
	// Cut reports that this is a part of a record that was cut, at the limit or within a line. Such parts keep the line
	// ends between them, so they are joined with nothing.
	Cut bool
	// Unfinished reports that the record's last line has no line end, so that its writer may have paused within it.
	Unfinished bool
	// Before is set, with [Config.LookBack], if the record continues one after a pause, or one that began in the previous
	// file of its log. It is the text up to this record, or empty if that is not known. A replay may no longer know it.
	Before *string
	// Start is the Offset of the record's first part. A record has later parts if it is cut, or continues after a
	// pause.
	Start int64
	// FirstLine is set in a later part. It is the record's first line with an LF, or the first 4 KiB of that line.
	FirstLine string
	// Header is what the [Framer] gave for the record, such as the names of its columns.
	Header string

	// Origin identifies the file. It differs between files, also across hosts.
	Origin uint64
	// Offset is the number of bytes before the record.
	Offset int64
	// End is the offset after the record's last line. Reading from there gives just the records that follow.
	End int64
	// Number is the line number of the record's first line, from 1. Only [Records] and [File.Records] set it.
	Number int

	// Pattern is the first of Config.Paths that matched the file. Rotation does not change it.
	Pattern string
	// Path is the absolute path under which the file had last been matched when the record was first seen.
	Path string
	// Time is the file's modification time when the spout first saw the record. The record is no newer than that.
	Time time.Time
	// Size is the file's length at that time.
	Size int64
}

// Validate reports the first mistake in the configuration. It looks at no file.
func (c Config) Validate() error {
	if len(c.Paths) == 0 {
		return errors.New("no paths to read: name at least one file or pattern")
	}
	for _, pattern := range slices.Concat(c.Paths, c.Exclude) {
		if err := validatePattern(pattern); err != nil {
			return err
		}
	}
	if min(c.Wait, c.Poll, c.KeepDeleted) < 0 {
		return fmt.Errorf("a duration is negative: Wait is %v, Poll %v and KeepDeleted %v", c.Wait, c.Poll, c.KeepDeleted)
	}
	_, err := c.dialect()
	return err
}

// Check reports each pattern that matches no file, and each file or folder that cannot be read. It reads only the
// start of each file that a pattern matches: [Inventory] also finds rotated files, and verifies archives.
func Check(ctx context.Context, cfg Config) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	patterns, err := newPatterns(cfg)
	if err != nil {
		return err
	}
	found := patterns.find()
	for _, m := range found.matches {
		if err := ctx.Err(); err != nil {
			return err
		}
		if c, err := openHead(m); err != nil {
			found.problems[m.name] = err
		} else {
			c.close()
		}
	}
	if cfg.FlumePositionsFile != "" {
		_, found.problems[cfg.FlumePositionsFile] = readFlumePositions(cfg.FlumePositionsFile)
	}
	return found.problems.join()
}

// problems maps a subject, such as a pattern or a path, to what is wrong with it.
type problems map[string]error

// sorted returns the errors in the order of their subjects.
func (p problems) sorted() (errs []error) {
	for _, subject := range slices.Sorted(maps.Keys(p)) {
		if p[subject] != nil {
			errs = append(errs, p[subject])
		}
	}
	return errs
}

func (p problems) join() error { return errors.Join(p.sorted()...) }

// Spout returns the factory of a spout that emits the records of the files.
//
// Its task shows the gauges files and unread_bytes, and the counters cut_records, lost_bytes, lost_unseen and
// vanished_files. lost_bytes counts bytes that the spout saw in a file and that were gone before it could read them.
// lost_unseen counts losses of unknown size, and vanished_files the live logs that disappeared while it was stopped.
func Spout(cfg Config) topology.SpoutFactory[Record, Receipt] {
	return func(_ context.Context, task topology.Task) (topology.Spout[Record, Receipt], error) {
		if err := cfg.Validate(); err != nil {
			return nil, err
		}
		dir, err := task.Dir()
		if err != nil {
			return nil, err
		}
		r, err := newFollower(cfg, dir, taskHost{task}, time.Now)
		if errors.Is(err, errLocked) && task.Count() > 1 {
			err = fmt.Errorf("%w; if that is another of this spout's %d tasks, run only one on each host", err, task.Count())
		}
		switch {
		case errors.Is(err, errLocked) && !cfg.StopAtEnd: // perhaps by a predecessor that is still draining
			return nil, topology.Unavailable(err)
		case err != nil:
			return nil, err
		}
		return newSpout(r), nil
	}
}

// taskHost is the host of a follower that runs in a topology.
type taskHost struct{ topology.Task }

func (h taskHost) SetNote(partition, note string) { (*opaque.In(&h.Task)).SetNote(partition, note) }

func (h taskHost) Add(counter string, n uint64) { h.Counter(counter).Add(n) }
