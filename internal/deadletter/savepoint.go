package deadletter

// At a checkpoint, each input is either in the state or in an outstanding letter: one that has been written and not
// replayed. A savepoint includes a copy of the outstanding letters. They are read from the backup, because every host
// uploads its letters before its tasks pass the barrier.

import (
	"context"
	"errors"
	"io/fs"
	"math"
)

// A backupScan reads the letters in a backup while their hosts go on changing it.
type backupScan struct {
	*Backup
	at      Timeline
	known   timelines
	yield   func(Letter) error
	damaged func(error)

	read    map[string]bool
	sizes   map[piece]int64 // each generation's size when it was first listed; later bytes are after the checkpoint
	records map[recordKey]bool
	letters IDSet
}

// Outstanding calls yield with each letter, on any host, that was outstanding at the checkpoint whose timeline is t.
// It calls damaged for each piece that it cannot read in full, and returns the identities of the letters.
func (b *Backup) Outstanding(ctx context.Context, t Timeline, yield func(Letter) error, damaged func(error)) (IDSet, error) {
	if err := b.Sync(ctx); err != nil {
		return nil, err
	}
	known, err := loadTimelines(b.dir)
	if err != nil {
		return nil, err
	}
	known[t.ID] = t
	s := backupScan{
		Backup: b, at: t, known: known, yield: yield, damaged: damaged,
		read: map[string]bool{}, sizes: map[piece]int64{}, records: map[recordKey]bool{}, letters: IDSet{},
	}
	for {
		complete, err := s.pass(ctx)
		if complete || err != nil {
			return s.letters, err
		}
	}
}

// pass reads the pieces that earlier passes have not read. It is incomplete if a piece was replaced after the listing.
func (s *backupScan) pass(ctx context.Context) (complete bool, _ error) {
	names, err := s.objects.List(ctx)
	if err != nil {
		return false, err
	}
	sizes, taken := map[piece]int64{}, map[string]map[recordKey]bool{}
	complete = true
	for _, name := range names {
		p, ok := parsePiece(name)
		file := piece{owner: p.owner, generation: p.generation}
		if size, listed := s.sizes[file]; !ok || s.read[name] || listed && p.from >= size {
			continue
		}
		sizes[file] = max(sizes[file], p.to)
		if taken[p.owner] == nil {
			if taken[p.owner], _, err = s.takenFrom(ctx, p.owner, names); err != nil {
				return false, err
			}
		}
		data, err := s.objects.Get(ctx, name)
		if errors.Is(err, fs.ErrNotExist) {
			complete = false
			continue
		} else if err != nil {
			return false, err
		}
		s.read[name] = true
		if err := s.readPiece(p, data, taken[p.owner]); err != nil {
			return false, err
		}
	}
	for file, size := range sizes {
		if _, listed := s.sizes[file]; !listed {
			s.sizes[file] = size
		}
	}
	return complete, ctx.Err()
}

func (s *backupScan) readPiece(p piece, data []byte, taken map[recordKey]bool) error {
	damage, err := p.scan(data, func(l Letter) error {
		// If a record is in two folders, the copy that has moved further is listed first, and decides.
		if taken[l.key()] || s.records[l.key()] {
			return nil
		}
		s.records[l.key()] = true
		if s.isOutstanding(l, p.folder) && s.letters.Add(l.identity()) {
			return s.yield(l)
		}
		return nil
	})
	if damage != nil {
		s.damaged(damage)
	}
	return err
}

func (s *backupScan) isOutstanding(l Letter, folder int) bool {
	switch {
	case s.known.Void(l.Written), s.at.has(l.Written) && !s.at.Covers(l.Written):
		return false
	case s.at.has(l.Replayed):
		return !s.at.Covers(l.Replayed)
	}
	return folder != replayedFolder || s.known.undoesReplay(l.Replayed)
}

// Import stores the letters of a savepoint that no host has, for a start with the timeline t. each must call its
// argument with the savepoint's letters, a batch at a time. No replay may run meanwhile. Import can be called again
// after an error.
func (b *Backup) Import(ctx context.Context, t Timeline, each func(func([]Letter) error) error) error {
	// A letter that cannot be read counts as missing.
	present, err := b.Outstanding(ctx, t, func(Letter) error { return nil }, func(error) {})
	if err != nil {
		return err
	}
	w := NewWriter(b.dir, math.MaxInt64) // no size limit: the letters' inputs were acked long ago
	err = each(func(letters []Letter) error {
		var missing []Letter
		for _, l := range letters {
			if !present.Add(l.identity()) {
				continue
			}
			written := &Stamp{Timeline: t.ID}
			if l.Written != nil {
				written.Spout = l.Written.Spout
			}
			l.Written, l.Replayed = written, nil
			missing = append(missing, l)
		}
		return w.Append(missing)
	})
	if err := errors.Join(err, w.Close()); err != nil {
		return err
	}
	return b.Sync(ctx)
}
