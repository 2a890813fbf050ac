package losses

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/google/renameio/v2"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/timestamppb"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// FileName is the name of a [File] in its topology's folder.
const FileName = "losses.json"

// A File keeps the losses of a standalone topology from one run to the next. An operator acknowledges the losses by
// deleting the file. It is safe for concurrent use.
type File struct {
	path string

	mu      sync.Mutex
	losses  []*topov1.Loss
	read    bool
	exists  bool // as of the last read or write
	unsaved bool
}

// NewFile returns the File for a topology's folder. It does no I/O, and the file is not written until data is lost.
func NewFile(dir string) *File { return &File{path: filepath.Join(dir, FileName)} }

// Update adds a report's counts, and returns all the losses. After an error it keeps counting, and the next call
// retries the file. In each run, at most one call may pass a report that [IsFinal].
func (f *File) Update(report *topov1.WorkerReport) ([]*topov1.Loss, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.read {
		if err := f.load(); err != nil { // an unreadable file is not overwritten: it may be the only record of a loss
			counted, _ := Tally(nil, 0, report, nil)
			return counted, fmt.Errorf("%s cannot be read, and may record lost data; delete it to continue: %w", f.path, err)
		}
	}
	if f.exists {
		if _, err := os.Stat(f.path); errors.Is(err, fs.ErrNotExist) {
			f.losses, f.exists = Acknowledge(f.losses, f.losses, 0), false
		}
	}
	var grown bool
	f.losses, grown = Tally(f.losses, 0, report, timestamppb.Now())
	if IsFinal(report) {
		before := f.losses
		f.losses = AtExit(before, 0, AtRisk(report), report, timestamppb.Now())
		grown = grown || !slices.Equal(before, f.losses)
	}
	f.unsaved = f.unsaved || grown
	if !f.unsaved {
		return f.losses, nil
	}
	if err := f.save(); err != nil {
		return f.losses, fmt.Errorf("a loss cannot be recorded: %w", err)
	}
	f.exists, f.unsaved = true, false
	return f.losses, nil
}

func (f *File) load() error {
	data, err := os.ReadFile(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		f.read = true
		return nil
	}
	if err != nil {
		return err
	}
	var record topov1.HealthRecord
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, &record); err != nil {
		return err
	}
	f.losses, f.read, f.exists = record.GetLosses(), true, true
	return nil
}

func (f *File) save() error {
	data, err := protojson.MarshalOptions{Multiline: true}.Marshal(&topov1.HealthRecord{Losses: f.losses})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(f.path, data, 0o600)
}
