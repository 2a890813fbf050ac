package admin

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/encoding/stored"
	"github.com/topo/topo/internal/storage/disk"
	"github.com/topo/topo/internal/storage/objects"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// partBytes is how much of a value travels at once, so that nimbus never holds a large one.
	partBytes    = 256 << 10
	previewBytes = 200
)

// Folder is the Store in one topology's durable folder. It is safe beside the topology's workers.
type Folder struct {
	Dir string
	// Host is the id of the supervisor that has the folder, if one does.
	Host string
	// Hide, if set, removes secrets from an error's text.
	Hide func(string) string
	// Queued, if set, is called after letters may have been queued.
	Queued func()
	// As, if set, calls do on the same goroutine, with the rights of the user whose folder it is.
	As func(do func() error) error

	// Backup is the folder's copy in the checkpoint store. It may be nil.
	Backup *deadletter.Backup
	// ShareOf, if set, says which other folders' letters this one adopts from the backup.
	ShareOf func(host string) deadletter.Share
	// Lost names the hosts that are lost. Read reports those whose letters this folder has all adopted.
	Lost []string
	// HadWorker says that the topology has run here, so Backup is certain to be in the topology's real checkpoint
	// store.
	HadWorker bool
}

// catchUp applies the restores and adoptions that the backup records, and returns the hosts in Lost whose letters the
// folder now has.
func (f Folder) catchUp(ctx context.Context) (recovered []string, _ error) {
	if f.ShareOf == nil || f.Backup == nil {
		return nil, f.Backup.WhileAnswering(ctx, f.Backup.Sync)
	}
	var survey deadletter.Survey
	err := f.Backup.WhileAnswering(ctx, func(ctx context.Context) (err error) {
		survey, err = f.Backup.Adopt(ctx, f.ShareOf)
		return err
	})
	if err != nil || !survey.InUse && !f.HadWorker {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(f.Lost), func(host string) bool { return survey.Left[host] }), nil
}

func (f Folder) as(do func() error) error {
	if f.As == nil {
		return do()
	}
	return f.As(do)
}

// change calls do, which changes the folder and fills in a tally, with the owner's rights. It changes nothing while
// the backup is unreachable, since the folder may then hold letters that another host has adopted.
func (f Folder) change(ctx context.Context, do func(*topov1.LetterTally)) (*topov1.LetterTally, error) {
	if err := f.checkOwner(); err != nil {
		return nil, err
	}
	t := &topov1.LetterTally{}
	return t, f.as(func() error {
		if _, err := f.catchUp(ctx); err != nil {
			f.addProblem(t, err)
			return ctx.Err()
		}
		do(t)
		f.addProblem(t, f.Backup.Sync(ctx))
		return ctx.Err()
	})
}

func (f Folder) store() string { return deadletter.Dir(f.Dir) }
func (f Folder) queue() string { return deadletter.QueueDir(f.store()) }

func (f Folder) redact(text string) string {
	if f.Hide != nil {
		text = f.Hide(text)
	}
	return printable.UTF8(text)
}

// Read implements Store.
func (f Folder) Read(ctx context.Context, q *topov1.LetterQuery) iter.Seq2[*topov1.LetterPart, error] {
	sources := []source{f.parts(f.queue(), q)}
	if q.GetOutcomes() {
		sources = []source{f.parts(deadletter.OutcomeDir(f.store()), &topov1.LetterQuery{Brief: true})}
	} else if !q.GetQueuedOnly() {
		sources = append(sources, f.parts(f.store(), q))
	}
	return func(yield func(*topov1.LetterPart, error) bool) {
		first := &topov1.LetterPart{}
		err := f.as(func() (err error) {
			first.Recovered, err = f.catchUp(ctx)
			return err
		})
		if err != nil {
			first.Problem = f.redact(err.Error())
		}
		if (err != nil || len(first.GetRecovered()) > 0) && !yield(first, nil) {
			return
		}
		parts := merge(ctx, sources)
		if !q.GetRepeats() {
			parts = distinct(parts)
		}
		parts(yield)
	}
}

// parts returns the source that reads dir, which is the store or one of its subfolders.
func (f Folder) parts(dir string, q *topov1.LetterQuery) source {
	read := func(ctx context.Context, send func(*topov1.LetterPart)) {
		match := f.matcher(q)
		for l, err := range deadletter.Valid(f.store(), dir) {
			switch {
			case ctx.Err() != nil:
				return
			case err != nil:
				send(&topov1.LetterPart{Problem: printable.UTF8(err.Error())})
			case !match(l):
			case q.GetBrief():
				send(&topov1.LetterPart{Letter: f.describe(l, dir)})
			case q.GetValues():
				first := min(len(l.Value), partBytes)
				send(&topov1.LetterPart{Letter: f.describe(l, dir), Value: l.Value[:first]})
				for more := range slices.Chunk(l.Value[first:], partBytes) {
					send(&topov1.LetterPart{Value: more})
				}
			default:
				head := f.describe(l, dir)
				head.Preview = preview(l.Value)
				send(&topov1.LetterPart{Letter: head})
			}
		}
	}
	return func(ctx context.Context, send func(*topov1.LetterPart)) {
		if err := f.as(func() error { read(ctx, send); return nil }); err != nil {
			send(&topov1.LetterPart{Problem: printable.UTF8(err.Error())})
		}
	}
}

func (f Folder) describe(l deadletter.Letter, dir string) *topov1.Letter {
	return &topov1.Letter{
		Id: printable.UTF8(l.ID), Time: timestamppb.New(l.Time), Component: printable.UTF8(l.Component), Task: int64(l.Task),
		Input: printable.UTF8(l.Input), Type: printable.UTF8(l.Type), Error: f.redact(l.Error),
		Host: f.Host, Queued: dir == f.queue(), Size: uint64(len(l.Value)),
		Late: l.Late, Outcome: dir == deadletter.OutcomeDir(f.store()),
	}
}

// preview returns the start of a value as JSON, or "" if the value cannot be shown.
func preview(value []byte) string {
	text, _ := stored.JSON(value)
	return printable.Clip(string(text), previewBytes)
}

// Count implements Store.
func (f Folder) Count(ctx context.Context, q *topov1.LetterQuery) (*topov1.LetterTally, error) {
	return count(ctx, f, q)
}

// matching returns the identities of the letters in dirs that have a record which matches q. It adds read errors to
// t's problems.
func (f Folder) matching(ctx context.Context, q *topov1.LetterQuery, t *topov1.LetterTally, dirs ...string) deadletter.IDSet {
	match, ids := f.matcher(q), deadletter.IDSet{}
	for _, dir := range dirs {
		for l, err := range deadletter.Valid(f.store(), dir) {
			if ctx.Err() != nil {
				break
			}
			f.addProblem(t, err)
			if err == nil && match(l) {
				ids.Add(storedIdentity(l))
			}
		}
	}
	return ids
}

// Purge implements Store.
func (f Folder) Purge(ctx context.Context, q *topov1.LetterQuery) (*topov1.LetterTally, error) {
	return f.change(ctx, func(t *topov1.LetterTally) {
		if q.GetRepeats() {
			_, err := deadletter.Purge(ctx, f.store(), f.matcher(q))
			f.addProblem(t, err)
			return
		}
		ids, purged := f.matching(ctx, q, t, f.store(), f.queue()), deadletter.IDSet{}
		counting := func(n *uint64) func(deadletter.Letter) bool {
			return func(l deadletter.Letter) bool {
				id := storedIdentity(l)
				if ids.Has(id) && purged.Add(id) {
					*n++
				}
				return ids.Has(id)
			}
		}
		// A letter that has failed again also has a replayed record. That is deleted first, or a restore would bring
		// the letter back.
		_, replayedErr := deadletter.Purge(ctx, deadletter.ReplayedDir(f.store()),
			func(l deadletter.Letter) bool { return ids.Has(storedIdentity(l)) })
		_, storeErr := deadletter.Purge(ctx, f.store(), counting(&t.Stored))
		_, queueErr := deadletter.PurgeQueue(ctx, f.store(), counting(&t.Queued))
		f.addProblem(t, errors.Join(replayedErr, storeErr, queueErr))
		if queueErr == nil {
			t.Claimed = uint64(len(f.matching(ctx, q, t, f.queue())))
		}
	})
}

// Replay implements Store.
func (f Folder) Replay(ctx context.Context, q *topov1.LetterQuery) (*topov1.LetterTally, error) {
	if f.Queued != nil {
		defer f.Queued()
	}
	return f.change(ctx, func(t *topov1.LetterTally) {
		match := f.matcher(q)
		if Filters(q) { // a filter may match only some of a letter's records, and all of them must move
			ids := f.matching(ctx, q, t, f.store())
			match = func(l deadletter.Letter) bool { return ids.Has(storedIdentity(l)) }
		}
		n, err := deadletter.Enqueue(ctx, f.store(), match)
		t.Queued = uint64(n)
		if disk.IsFull(err) && f.Host != "" {
			err = fmt.Errorf("%w; free some space there, or move them to another host with `topo nodes drain %s`", err, f.Host)
		}
		f.addProblem(t, errors.Join(err, deadletter.ForgetOutcomes(f.store())))
	})
}

// checkOwner keeps another user, such as root, from replacing segments with files that the workers cannot open.
func (f Folder) checkOwner() error {
	if info, err := os.Stat(f.store()); err == nil && f.As == nil {
		if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != os.Geteuid() {
			return fmt.Errorf("%s belongs to user %d, who could not read what this would write: run it as that user",
				f.store(), owner)
		}
	}
	return nil
}

// addProblem adds err to t's problems, unless err is nil.
func (f Folder) addProblem(t *topov1.LetterTally, err error) {
	if err != nil {
		t.Problems = Problems(t.GetProblems()).With(f.redact(err.Error()))
	}
}

// OpenFolder returns the Store in a topology's folder on this machine, with the backup that the folder has registered.
//
// If checkpoints is not empty, it is the checkpoint store of a standalone topology whose folder has been lost, and
// this folder adopts the letters in it. The folder also adopts them if it lies inside such a store.
func OpenFolder(dir, checkpoints string) (Folder, error) {
	f := Folder{Dir: dir}
	if err := f.checkOwner(); err != nil { // another user may read the folder as it is
		if checkpoints != "" {
			return f, err
		}
		return f, nil
	}
	known, err := deadletter.Registered(f.store())
	if err != nil {
		return f, err
	}
	var store objects.Store
	switch {
	case checkpoints != "" && known.Host != "":
		return f, fmt.Errorf("%s belongs to the supervisor %s, and a cluster recovers its dead letters by itself", dir, known.Host)
	case checkpoints == "" && known.URL != "" && known.URL != filepath.Dir(dir):
		store, err = objects.Open(known.URL)
	case known.Host == "":
		store, err = deadletter.StandaloneBackup(dir, checkpoints)
		f.ShareOf = deadletter.Own("")
	}
	f.Backup = deadletter.NewBackup(f.store(), known.Host, store, filepath.Base(dir))
	return f, err
}
