package deadletter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/topo/topo/internal/base/durable"
	"github.com/topo/topo/internal/storage/objects"
)

// BackupFolder is the folder, beside a topology's checkpoints, that has the copies of its dead letters.
const BackupFolder = "dead-letter-backup"

// lockRetry is how often a Sync asks whether another has ended.
const lockRetry = 5 * time.Millisecond

// A Backup keeps a copy of one store in a topology's checkpoint store, which all its hosts share. A nil one does nothing.
//
// The folder stays the original, and only those who have it write its copy. So the folder's locks order all changes, and
// the checkpoint store needs none. Objects do not change, so a segment that grows is a chain of pieces.
type Backup struct {
	dir, host string
	url       string
	objects   objects.Store
}

// NewBackup returns the backup of the store in dir, or nil if there is no checkpoint store. host is the id of the
// supervisor that has the folder, and is empty for a topology that runs standalone. It does no I/O.
func NewBackup(dir, host string, checkpoints objects.Store, topology string) *Backup {
	if checkpoints == nil {
		return nil
	}
	return &Backup{dir: dir, host: host, url: checkpoints.String(), objects: checkpoints.Below(topology, BackupFolder)}
}

// StandaloneBackup returns the checkpoint store that has the backup of a standalone topology with the given folder. url is
// the store that it names, or empty. The result is nil if there is none, or if the copy would lie beside the original.
//
// A folder that has a backup inside it has been the checkpoint store of another, whose letters are then taken over.
func StandaloneBackup(topologyDir, url string) (objects.Store, error) {
	dataDir := filepath.Dir(topologyDir)
	store, err := objects.Open(cmp.Or(url, dataDir))
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Join(topologyDir, BackupFolder)); err != nil && sameFolder(store.String(), dataDir) {
		return nil, nil
	}
	return store, nil
}

func sameFolder(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return a == b || errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// Registration is what a store records of its backup, for the commands that change the store while nothing runs.
type Registration struct {
	// Owner is random for each folder, and starts the names of its objects.
	Owner string `json:"owner"`
	// URL is that of the checkpoint store, or empty if there is none.
	URL  string `json:"url"`
	Host string `json:"host"`
}

func registrationPath(dir string) string { return filepath.Join(dir, "backup", "owner.json") }

// sparePath is that of a second registration, without the owner. It lies beside the store, so that the backup of one that has
// been deleted can still be found.
func sparePath(dir string) string { return filepath.Clean(dir) + "-backup.json" }

// Registered returns what the store in dir records of its backup. It is zero if there has never been one, and has no owner
// if the store has been lost.
func Registered(dir string) (r Registration, err error) {
	err = readJSON(registrationPath(dir), &r)
	if err == nil && r.Owner == "" {
		err = readJSON(sparePath(dir), &r)
	}
	return r, err
}

func register(dir string, r Registration) error {
	if err := writeJSON(sparePath(dir), Registration{URL: r.URL, Host: r.Host}); err != nil || r.Owner == "" {
		return err
	}
	return writeJSON(registrationPath(dir), r)
}

// Unregister records that the store in dir has no backup any more, if it had one.
func Unregister(dir string) error {
	r, err := Registered(dir)
	if r.URL == "" {
		return err
	}
	return register(dir, Registration{Owner: r.Owner})
}

// IsEmpty reports whether the store in dir surely has nothing to back up.
func IsEmpty(dir string) bool {
	for _, f := range folders {
		if names, err := segments(f.in(dir)); len(names) > 0 || err != nil {
			return false
		}
	}
	return true
}

// Register records in the store where its backup is.
func (b *Backup) Register(ctx context.Context) error {
	return b.locked(ctx, func(string) error { return nil })
}

// locked calls f with the folder's owner id, while nobody else works on this folder's backup.
func (b *Backup) locked(ctx context.Context, f func(owner string) error) (err error) {
	if b == nil {
		return nil
	}
	dir := filepath.Dir(registrationPath(b.dir))
	if err := durable.MkdirAll(dir); err != nil {
		return err
	}
	lock := flock.New(dir, flock.SetFlag(os.O_RDONLY))
	if _, err := lock.TryLockContext(ctx, lockRetry); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()
	was, err := Registered(b.dir)
	if err != nil {
		return err
	}
	r := Registration{Owner: cmp.Or(was.Owner, NewID()), URL: b.url, Host: b.host}
	if r != was {
		if err := register(b.dir, r); err != nil {
			return err
		}
	}
	if err := f(r.Owner); err != nil {
		return fmt.Errorf("the copy of the dead letters in %s: %w", b.objects, err)
	}
	return nil
}

// Sync makes the copy equal to the folder. First it has the folder follow what happened elsewhere: restores, and the
// adoption of its letters by another host.
func (b *Backup) Sync(ctx context.Context) error {
	return b.locked(ctx, func(owner string) error { return b.sync(ctx, owner) })
}

func (b *Backup) sync(ctx context.Context, owner string) error {
	names, err := b.objects.List(ctx)
	if err != nil {
		return err
	}
	if err := b.followRestores(ctx, names); err != nil {
		return err
	}
	obsolete, err := b.dropTaken(ctx, owner, names)
	if err != nil {
		return err
	}
	chains := map[generation][]piece{}
	for _, name := range names {
		if p, ok := parsePiece(name); ok && p.owner == owner && p.host == b.host {
			chains[p.generation] = append(chains[p.generation], p)
		}
	}
	needed := map[string]bool{}
	for folder := range folders {
		if err := b.upload(ctx, piece{owner: owner, host: b.host, generation: generation{folder: folder}}, chains, needed); err != nil {
			return err
		}
	}
	// Nothing is deleted before all is written, so a letter that has moved is in the copy throughout.
	surplus := slices.DeleteFunc(names, func(name string) bool {
		return !strings.HasPrefix(name, owner+"_") || needed[name] || isTakenFrom(owner, name)
	})
	return b.delete(ctx, append(surplus, obsolete...))
}

// create writes an object. The object exists already if an earlier try succeeded and its answer was lost.
func (b *Backup) create(ctx context.Context, name string, data []byte) error {
	if err := b.objects.Create(ctx, name, data); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func (b *Backup) delete(ctx context.Context, names []string) error {
	for _, name := range names {
		if err := b.objects.Delete(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// upload writes what the chains lack of one folder's segments, and adds the names of all their pieces to needed.
func (b *Backup) upload(ctx context.Context, p piece, chains map[generation][]piece, needed map[string]bool) error {
	dir := folders[p.folder].in(b.dir)
	names, err := segments(dir)
	if err != nil {
		return err
	}
	for _, p.segment = range names {
		chain, data, err := nextPiece(dir, p, chains)
		if err != nil {
			return err
		}
		if data != nil {
			if err := b.create(ctx, chain[len(chain)-1].String(), data); err != nil {
				return err
			}
		}
		for _, link := range chain {
			needed[link.String()] = true
		}
	}
	return nil
}

// nextPiece returns the chain that covers p's segment, and the bytes of its last piece if that has yet to be written.
func nextPiece(dir string, p piece, chains map[generation][]piece) (chain []piece, data []byte, err error) {
	err = locked(dir, func() error { // so that the file has no half of an Append
		file, err := os.Open(p.segment.path(dir))
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		p.inode, p.to = info.Sys().(*syscall.Stat_t).Ino, info.Size()
		chain, p.from = link(chains[p.generation], p.to)
		if p.from == p.to {
			return nil
		}
		// A new piece takes in those before it that are not much longer, so a chain's length is the logarithm of its size.
		for len(chain) > 0 && p.from-chain[len(chain)-1].from <= 2*(p.to-p.from) {
			p.from, chain = chain[len(chain)-1].from, chain[:len(chain)-1]
		}
		chain, data = append(chain, p), make([]byte, p.to-p.from)
		_, err = file.ReadAt(data, p.from)
		return err
	})
	return chain, data, unlessGone(err)
}

// link returns the pieces that follow each other from the start of a file of the given size, and where they end.
func link(pieces []piece, size int64) (chain []piece, end int64) {
	slices.SortFunc(pieces, func(a, b piece) int { return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(b.to, a.to)) })
	for _, p := range pieces {
		if p.to > size { // they are of an earlier file, whose inode this one has been given
			return nil, 0
		}
		if p.from == end {
			chain, end = append(chain, p), p.to
		}
	}
	return chain, end
}

// Publish tells the hosts that have letters and no worker of a restore. They act on it at their next Sync.
func (b *Backup) Publish(ctx context.Context, t Timeline) error {
	if b == nil {
		return nil
	}
	data, err := json.Marshal(t)
	if err != nil {
		return err
	}
	if err := b.create(ctx, timelineName(t), data); err != nil {
		return err
	}
	names, err := b.objects.List(ctx)
	if err != nil {
		return err
	}
	return b.delete(ctx, slices.DeleteFunc(names, func(name string) bool {
		id, attempt, ok := parseTimelineName(name)
		return !ok || id != t.ID || attempt >= t.Now.Attempt
	}))
}

// followRestores settles the store by each published timeline that is new to it.
func (b *Backup) followRestores(ctx context.Context, names []string) error {
	known, _ := loadTimelines(b.dir) // Settle replaces a damaged file
	for _, name := range names {
		if id, attempt, ok := parseTimelineName(name); !ok || !known.isNew(id, attempt) {
			continue
		}
		data, err := b.objects.Get(ctx, name)
		if unlessGone(err) != nil {
			return err
		}
		var t Timeline
		if json.Unmarshal(data, &t) != nil { // a later one has replaced it, or the next restore will
			continue
		}
		if err := Settle(ctx, b.dir, t); err != nil {
			return err
		}
	}
	return nil
}
