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
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/topo/topo/internal/base/durable"
	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/storage/objects"
)

// BackupFolder is the folder, beside a topology's checkpoints, that has the copies of its dead letters.
const BackupFolder = "dead-letter-backup"

// ErrBackup is wrapped by the errors of a Backup's checkpoint store, as opposed to those of the host's own folder.
var ErrBackup = errors.New("the copy of the dead letters")

// lockRetry is how often a Sync tries again to take the backup's lock.
const lockRetry = 5 * time.Millisecond

// A Backup keeps a copy of one store in a topology's checkpoint store, which all its hosts share. On a nil Backup,
// Register, Sync, Adopt, Recover and Publish do nothing.
//
// Only processes on the folder's host write its copy, so local file locks order all changes, and the checkpoint store
// needs no locks. Objects are immutable, so a growing segment is stored as a chain of pieces.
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

// StandaloneBackup returns the checkpoint store in which the standalone topology with the given folder keeps its
// backup. url is the topology's checkpoint store, or empty for its data folder.
//
// The result is nil if that store is the data folder, where a copy beside the original would protect nothing. The
// exception is a data folder that already holds a backup: it has been the checkpoint store of another data folder,
// whose letters must be adopted.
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

// Registration is what a store records about its backup, so that commands can find the backup while the topology is
// not running.
type Registration struct {
	// Owner is a random id of the folder. The names of the folder's objects start with it.
	Owner string `json:"owner"`
	// URL is that of the checkpoint store, or empty if there is none.
	URL  string `json:"url"`
	Host string `json:"host"`
}

func registrationPath(dir string) string { return filepath.Join(dir, "backup", "owner.json") }

// fallbackPath returns the path of a second registration, which has no owner. That file lies outside the store, so
// that the backup can still be found after the store has been deleted.
func fallbackPath(dir string) string { return filepath.Clean(dir) + "-backup.json" }

// Registered returns the registration of the store in dir. The result is zero if the store has never had a backup, and
// has no Owner if the store has been deleted.
func Registered(dir string) (r Registration, err error) {
	err = readJSON(registrationPath(dir), &r)
	if err == nil && r.Owner == "" {
		err = readJSON(fallbackPath(dir), &r)
	}
	return r, err
}

func register(dir string, r Registration) error {
	if err := writeJSON(fallbackPath(dir), Registration{URL: r.URL, Host: r.Host}); err != nil || r.Owner == "" {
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

// IsEmpty reports whether the store in dir has nothing to back up. It returns false if the store cannot be read.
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

// locked takes the lock on this folder's backup, brings the registration up to date, and calls f with the folder's
// owner id.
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
	return b.Wrap(f(r.Owner))
}

// answerWithin is how long the checkpoint store may take to answer a probe of WhileAnswering.
const answerWithin = 5 * time.Second

// WhileAnswering calls do, which may take any time as long as the checkpoint store answers. During a long call it probes
// the store. If a probe times out, it cancels do's context and returns an error that says so.
func (b *Backup) WhileAnswering(ctx context.Context, do func(context.Context) error) error {
	if b == nil {
		return do(ctx)
	}
	silent := b.Wrap(fmt.Errorf("no answer for over %v", answerWithin))
	ctx, cancel := context.WithCancelCause(ctx)
	var probing sync.WaitGroup
	defer probing.Wait()
	defer cancel(nil)
	probing.Go(func() {
		for wait.Sleep(ctx, answerWithin) {
			timeout := time.AfterFunc(answerWithin, func() { cancel(silent) })
			_, _ = b.objects.Below("probe").List(ctx) // nothing is stored there, and even an error is an answer
			timeout.Stop()
		}
	})
	err := do(ctx)
	if err != nil && errors.Is(context.Cause(ctx), silent) {
		return silent
	}
	return err
}

// Wrap adds ErrBackup and the backup's URL to an error of the checkpoint store. It returns nil for nil.
func (b *Backup) Wrap(err error) error {
	if b == nil || err == nil {
		return err
	}
	return fmt.Errorf("%w in %s: %w", ErrBackup, b.objects, err)
}

// Sync makes the copy equal to the folder. Before that it applies to the folder what other hosts have recorded in the
// backup: restores, and adoptions of its letters.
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

// upload writes the bytes of one folder's segments that the existing chains lack. It adds the name of every piece that
// is still in use to needed.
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
		for _, p := range chain {
			needed[p.String()] = true
		}
	}
	return nil
}

// nextPiece returns the chain of pieces that covers p's segment. If the chain's last piece is not in the backup yet,
// data is its content.
func nextPiece(dir string, p piece, chains map[generation][]piece) (chain []piece, data []byte, err error) {
	err = locked(dir, func() error { // so that no Append is half written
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
		chain, p.from = longestChain(chains[p.generation], p.to)
		if p.from == p.to {
			return nil
		}
		// The new piece absorbs the preceding pieces that are at most twice as long. That keeps the number of pieces
		// logarithmic in the size of the segment.
		for len(chain) > 0 && p.from-chain[len(chain)-1].from <= 2*(p.to-p.from) {
			p.from, chain = chain[len(chain)-1].from, chain[:len(chain)-1]
		}
		chain, data = append(chain, p), make([]byte, p.to-p.from)
		_, err = file.ReadAt(data, p.from)
		return err
	})
	return chain, data, unlessGone(err)
}

// longestChain returns consecutive pieces from the start of a file of the given size, and the offset at which they
// end.
func longestChain(pieces []piece, size int64) (chain []piece, end int64) {
	slices.SortFunc(pieces, func(a, b piece) int { return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(b.to, a.to)) })
	for _, p := range pieces {
		if p.to > size { // the pieces belong to an earlier file, whose inode has been reused
			return nil, 0
		}
		if p.from == end {
			chain, end = append(chain, p), p.to
		}
	}
	return chain, end
}

// Publish records a restore in the backup, for the hosts that have letters but no worker. They apply it at their next
// Sync.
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

// followRestores calls Settle with each published timeline that the store does not know yet.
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
		if json.Unmarshal(data, &t) != nil { // a later timeline has replaced the object, or the next restore will
			continue
		}
		if err := Settle(ctx, b.dir, t); err != nil {
			return err
		}
	}
	return nil
}
