package deadletter

// At a checkpoint, each input is in the state or in a letter that is outstanding. A savepoint has a copy of those letters.
// They are read from the backup, which has the letters of all hosts before any task passes the barrier.

import (
	"context"
	"errors"
	"io/fs"
	"math"
)

// A census is one pass over the letters in a backup, while their hosts go on changing it.
type census struct {
	*Backup
	at      Timeline
	known   timelines
	take    func(Letter) error
	damaged func(error)

	read    map[string]bool
	sizes   map[piece]int64 // of each generation when it was first listed; what is appended later is too new
	records map[recordKey]bool
	letters IDSet
}

// Outstanding calls take with each letter, on any host, that had been written and not replayed at a checkpoint with the
// timeline t. It calls damaged for what it cannot read.
func (b *Backup) Outstanding(ctx context.Context, t Timeline, take func(Letter) error, damaged func(error)) error {
	_, err := b.outstanding(ctx, t, take, damaged)
	return err
}

func (b *Backup) outstanding(ctx context.Context, t Timeline, take func(Letter) error, damaged func(error)) (IDSet, error) {
	if err := b.Sync(ctx); err != nil {
		return nil, err
	}
	known, err := loadTimelines(b.dir)
	if err != nil {
		return nil, err
	}
	known[t.ID] = t
	c := census{
		Backup: b, at: t, known: known, take: take, damaged: damaged,
		read: map[string]bool{}, sizes: map[piece]int64{}, records: map[recordKey]bool{}, letters: IDSet{},
	}
	for {
		complete, err := c.pass(ctx)
		if complete || err != nil {
			return c.letters, err
		}
	}
}

// pass reads the pieces that earlier passes have not. It is not complete if one has been replaced since the listing.
func (c *census) pass(ctx context.Context) (complete bool, _ error) {
	names, err := c.objects.List(ctx)
	if err != nil {
		return false, err
	}
	sizes, taken := map[piece]int64{}, map[string]map[recordKey]bool{}
	complete = true
	for _, name := range names {
		p, ok := parsePiece(name)
		file := piece{owner: p.owner, generation: p.generation}
		if size, listed := c.sizes[file]; !ok || c.read[name] || listed && p.from >= size {
			continue
		}
		sizes[file] = max(sizes[file], p.to)
		if taken[p.owner] == nil {
			if taken[p.owner], _, err = c.takenFrom(ctx, p.owner, names); err != nil {
				return false, err
			}
		}
		data, err := c.objects.Get(ctx, name)
		if errors.Is(err, fs.ErrNotExist) {
			complete = false
			continue
		} else if err != nil {
			return false, err
		}
		c.read[name] = true
		if err := c.readPiece(p, data, taken[p.owner]); err != nil {
			return false, err
		}
	}
	for file, size := range sizes {
		if _, listed := c.sizes[file]; !listed {
			c.sizes[file] = size
		}
	}
	return complete, ctx.Err()
}

func (c *census) readPiece(p piece, data []byte, taken map[recordKey]bool) error {
	damage, err := p.scan(data, func(l Letter) error {
		// If a record is in two folders, the copy that has moved further is listed first, and decides.
		if taken[l.key()] || c.records[l.key()] {
			return nil
		}
		c.records[l.key()] = true
		if c.isOutstanding(l, p.folder) && c.letters.Add(l.identity()) {
			return c.take(l)
		}
		return nil
	})
	if damage != nil {
		c.damaged(damage)
	}
	return err
}

func (c *census) isOutstanding(l Letter, folder int) bool {
	switch {
	case c.known.Void(l.Written), c.at.has(l.Written) && !c.at.Covers(l.Written):
		return false
	case c.at.has(l.Replayed):
		return !c.at.Covers(l.Replayed)
	}
	return folder != replayedFolder || c.known.undoesReplay(l.Replayed)
}

// Import stores those of a savepoint's letters that no host has, for a start with the timeline t. each calls its argument
// with some of them at a time. Nothing may be replayed meanwhile. After an error it can be called again.
func (b *Backup) Import(ctx context.Context, t Timeline, each func(func([]Letter) error) error) error {
	// A letter that cannot be read counts as missing.
	present, err := b.outstanding(ctx, t, func(Letter) error { return nil }, func(error) {})
	if err != nil {
		return err
	}
	w := NewWriter(b.dir, math.MaxInt64) // they have been acked, so they cannot wait for room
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
