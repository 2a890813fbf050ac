package deadletter

// A host that seems lost may come back, or may never have stopped. The host that adopts its letters therefore leaves a
// list of them in the backup, and the original host deletes the listed records from its folder at its next Sync.
// Adopted copies get new nonces, so a list never names the only copy of a letter, even if two hosts adopt from each
// other.

import (
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/topo/topo/internal/encoding/stored"
)

// A Share says which of another folder's letters are adopted.
type Share uint8

const (
	// None is for a host that still serves its letters.
	None Share = iota
	// Stored adopts only the stored letters, since a worker on that host may still be replaying its queue.
	Stored
	// All is for a folder that no worker uses.
	All
)

// Own returns an argument for Adopt that adopts only from the host's own earlier folders, which have been lost. A
// standalone topology has the empty host, so it never adopts the letters of a cluster.
func Own(host string) func(string) Share {
	return func(other string) Share {
		if other == host {
			return All
		}
		return None
	}
}

// A Survey is what Adopt has seen in the backup.
type Survey struct {
	// InUse is true if the backup has any object, which proves that the topology uses this checkpoint store.
	InUse bool
	// Left holds the hosts that still have stored or queued letters which were not adopted.
	Left map[string]bool
}

// Adopt does a Sync, and then moves into this folder the letters that other folders have left in the backup. shareOf
// selects the letters by the host that had the folder.
func (b *Backup) Adopt(ctx context.Context, shareOf func(host string) Share) (Survey, error) {
	survey := Survey{Left: map[string]bool{}}
	err := b.locked(ctx, func(owner string) error {
		if err := b.sync(ctx, owner); err != nil {
			return err
		}
		names, err := b.objects.List(ctx)
		if err != nil {
			return err
		}
		survey.InUse = len(names) > 0
		byOwner := map[string][]piece{}
		for _, name := range names {
			p, ok := parsePiece(name)
			if !ok || p.owner == owner {
				continue
			}
			if share := shareOf(p.host); share == All || share == Stored && p.folder == storedFolder {
				byOwner[p.owner] = append(byOwner[p.owner], p)
			} else if p.folder != replayedFolder {
				survey.Left[p.host] = true
			}
		}
		for _, pieces := range byOwner {
			err = errors.Join(err, b.adopt(ctx, owner, pieces, names))
		}
		return err
	})
	return survey, err
}

// Recover is Adopt for the folders that this host has lost.
func (b *Backup) Recover(ctx context.Context) error {
	if b == nil {
		return nil
	}
	_, err := b.Adopt(ctx, Own(b.host))
	return err
}

// An adoption takes the letters of one other folder.
type adoption struct {
	*Backup
	salt   uint64             // derives the new nonces and markers, which must be the same in each try
	known  timelines          // of the adopting store
	before map[recordKey]bool // the records that earlier adoptions took
	taken  []byte             // the keys of the records that this adoption takes
	read   []string           // the names of the pieces that were read without damage
	damage error
}

func (b *Backup) adopt(ctx context.Context, owner string, pieces []piece, names []string) (err error) {
	from := pieces[0].owner
	a := adoption{Backup: b, salt: xxhash.Sum64String(owner + from)}
	if a.known, err = loadTimelines(b.dir); err != nil {
		return err
	}
	if a.before, _, err = b.takenFrom(ctx, from, names); err != nil {
		return err
	}
	for len(pieces) > 0 { // they are sorted by name, and so by generation
		n := 1
		for n < len(pieces) && pieces[n].generation == pieces[0].generation {
			n++
		}
		if err := a.download(ctx, pieces[:n]); err != nil {
			return err
		}
		pieces = pieces[n:]
	}
	if len(a.taken) > 0 {
		if err := requeueUndone(b.dir, a.known); err != nil {
			return err
		}
		if err := b.sync(ctx, owner); err != nil {
			return err
		}
		if err := b.objects.Create(ctx, takenName(from), seal(a.taken, 0)); err != nil {
			return err
		}
	}
	return errors.Join(b.delete(ctx, a.read), a.damage)
}

// download builds a local segment from the pieces of one generation. The pieces may overlap or leave gaps.
func (a *adoption) download(ctx context.Context, pieces []piece) error {
	slices.SortFunc(pieces, func(p, q piece) int { return int(p.from - q.from) })
	first := pieces[0]
	segment := pendingSegment{dir: folders[first.folder].in(a.dir), name: first.segment}
	defer segment.discard()
	seen := map[recordKey]bool{}
	// The name depends on the pieces, so a try that finds more letters does not replace the segment of an earlier one.
	binary.BigEndian.PutUint64(segment.name.marker[:], a.salt^xxhash.Sum64String(pieces[len(pieces)-1].String()))
	for _, p := range pieces {
		data, err := a.objects.Get(ctx, p.String())
		if errors.Is(err, fs.ErrNotExist) { // its owner is alive, and has replaced it
			continue
		} else if err != nil {
			return err
		}
		damage, err := p.scan(data, func(l Letter) error {
			key := l.key()
			if seen[key] || a.before[key] || a.known.Void(l.Written) {
				return nil
			}
			seen[key], a.taken = true, binary.BigEndian.AppendUint64(a.taken, uint64(key))
			l.Nonce += a.salt
			payload, err := stored.Marshal(&l)
			if err != nil {
				return err
			}
			return segment.add(payload)
		})
		if err != nil {
			return err
		}
		if damage == nil {
			a.read = append(a.read, p.String())
		}
		a.damage = errors.Join(a.damage, damage)
	}
	if segment.file == nil {
		return nil
	}
	return segment.commitNew()
}

// takenFrom returns the records that have been adopted from an owner, and the names of the objects that list them.
func (b *Backup) takenFrom(ctx context.Context, owner string, names []string) (map[recordKey]bool, []string, error) {
	keys := map[recordKey]bool{}
	var lists []string
	for _, name := range names {
		if !isTakenFrom(owner, name) {
			continue
		}
		data, err := b.objects.Get(ctx, name)
		if unlessGone(err) != nil {
			return nil, nil, err
		}
		lists = append(lists, name)
		if len(data)%8 != 4 || !sealed(data) { // ignoring a damaged list duplicates letters, but loses none
			continue
		}
		for key := range slices.Chunk(data[:len(data)-4], 8) {
			keys[recordKey(binary.BigEndian.Uint64(key))] = true
		}
	}
	return keys, lists, nil
}

// dropTaken deletes from the folder the records that other hosts have adopted. It returns the names of the lists that
// are no longer needed.
func (b *Backup) dropTaken(ctx context.Context, owner string, names []string) ([]string, error) {
	keys, lists, err := b.takenFrom(ctx, owner, names)
	if len(lists) == 0 {
		return nil, err
	}
	taken := func(l Letter) bool { return keys[l.key()] }
	_, storeErr := Purge(ctx, b.dir, taken)
	_, queueErr := PurgeQueue(ctx, b.dir, taken)
	_, replayedErr := Purge(ctx, ReplayedDir(b.dir), taken)
	claimed, err := Claimed(b.dir)
	if claimed { // a claimed segment may still hold adopted records
		lists = nil
	}
	return lists, errors.Join(storeErr, queueErr, replayedErr, err)
}
