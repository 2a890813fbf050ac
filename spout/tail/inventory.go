package tail

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"time"
)

// A Range is the bytes of a file from From up to, but not including, To.
type Range struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// File is one file of an [Inventory]. Its offsets and its size count uncompressed bytes.
type File struct {
	// Origin is as in [Record]. It is 0 if the spout has not seen the file yet.
	Origin uint64
	// Pattern is the pattern that first matched the file. Name is the path under which a pattern last matched it.
	Pattern, Name string
	// Path is where the file's bytes are now, perhaps compressed. It is empty if they are gone.
	Path string
	// Start is where reading began. What lies before it was skipped by StartAtEnd or by Flume's positions.
	Start int64
	// Acked is the offset before which every record has been acked.
	Acked int64
	// Count is a lower bound on the number of records before Acked. Seen is when the spout first found the file, or
	// zero if that is unknown.
	Count int64
	Seen  time.Time
	// Size and Modified are the last known values.
	Size     int64
	Modified time.Time
	// Lost holds the ranges that the spout saw, but that disappeared before it read them.
	Lost []Range
	// Overrun says that rotation deleted the file unseen, so that lines after Size may have been lost too.
	Overrun bool
	// Vanished says that the file was still growing, and was deleted or truncated while the spout was stopped. Lines
	// after Size may have been lost with it.
	Vanished bool

	cfg   Config
	known position
}

// MaxGoneFiles is how many gone files a spout remembers. An [Inventory] with that many may lack earlier ones.
const MaxGoneFiles = maxHistory

// Inventory lists the files that a spout with the positions in dir knows or would find. It takes no lock and writes
// nothing, so the spout may be running. The folder need not hold any positions.
//
// The list is incomplete if there are omissions. They are the problems that the spout would report: each pattern that
// matches no file, and each file or folder that cannot be read. To find a damaged archive, Inventory unpacks every
// archive that the spout has yet to read. A drop folder that is empty because all its files were read is no omission.
func Inventory(ctx context.Context, cfg Config, dir string) (files []File, omissions []error, _ error) {
	if err := cfg.Validate(); err != nil {
		return nil, nil, err
	}
	r, err := loadFollower(cfg, storeIn(dir), noHost{}, time.Now)
	if err != nil {
		return nil, nil, err
	}
	saved := map[uint64]bool{}
	for _, f := range r.files {
		saved[f.Origin] = true
	}
	r.stop = ctx.Done()
	r.scan()
	r.report()
	for _, p := range r.store.History {
		files = append(files, p.describe(cfg, false))
	}
	for _, f := range r.files {
		r.release(f)
		if f.ignored {
			continue
		}
		entry := f.describe(cfg, f.readable())
		if !saved[f.Origin] {
			entry.Origin = 0
		}
		files = append(files, entry)
	}
	for _, p := range r.patterns.include {
		if errors.Is(r.shown[p.written], errNoMatch) && p.isDrained(files) {
			delete(r.shown, p.written)
		}
	}
	return files, r.shown.sorted(), ctx.Err()
}

// isDrained reports whether the pattern has matched some of the files, all of those have been acked to their ends, and
// its folder still exists.
func (p pattern) isDrained(files []File) bool {
	own := slices.DeleteFunc(slices.Clone(files), func(f File) bool { return !p.matches(f.Name) })
	_, err := os.Stat(p.base)
	return err == nil && len(own) > 0 && !slices.ContainsFunc(own, func(f File) bool { return f.Acked < f.Size })
}

func (p *position) describe(cfg Config, present bool) File {
	f := File{
		Origin: p.Origin, Pattern: p.Pattern, Name: p.Name, Start: p.Skipped, Acked: p.Offset, Count: p.Count, Seen: p.Seen,
		Size: p.Content.Size, Modified: p.Modified, Lost: p.Losses, Overrun: p.Overrun, Vanished: p.Vanished,
		cfg: cfg, known: *p,
	}
	if present {
		f.Path = p.Path
	}
	return f
}

// noHost is the host of an inventory's follower, which reports nothing.
type noHost struct{}

func (noHost) SetProblem(string, error)          {}
func (noHost) SetGauge(string, float64)          {}
func (noHost) Add(string, uint64)                {}
func (noHost) Logger() *slog.Logger              { return slog.New(slog.DiscardHandler) }
func (noHost) HostID() string                    { return "" }
func (noHost) MovedFrom([]string) bool           { return false }
func (noHost) SetNote(string, string)            {}
func (noHost) CheckpointStore() (string, string) { return "", "" }
