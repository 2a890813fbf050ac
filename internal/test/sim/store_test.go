package sim

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/storage/objects"
)

// bucket is the content of the checkpoint store.
type bucket struct {
	mu      sync.Mutex
	objects map[string][]byte
	// wrote is signalled when a write has taken effect, and its caller does not know yet.
	wrote chan struct{}
}

// store is one process's view of a folder of the bucket. With no process it has no faults and takes no time.
type store struct {
	bucket  *bucket
	process *process
	folder  string
}

var errStore = errors.New("injected failure of the store")

// call does one operation. A call that fails may have taken effect, as when its answer is lost.
func (s store) call(ctx context.Context, operation string, do func() error) error {
	apply := func() error {
		s.bucket.mu.Lock()
		defer s.bucket.mu.Unlock()
		return do()
	}
	if s.process == nil {
		return apply()
	}
	w := s.process.world
	about := []any{operation, s.process.index, w.now()}
	latency := w.upTo(w.storeLatency, "store", about)
	_, away := w.storeOutages.at(w.now())
	fails := away || w.oneIn(w.storeFailsOneIn, "store fails", about)

	if !wait.Sleep(ctx, latency/2) || s.process.isKilled() || fails && w.oneIn(2, "request lost", about) {
		return errors.Join(errStore, ctx.Err())
	}
	err := apply()
	if operation == "put" || operation == "create" {
		wait.Wake(s.bucket.wrote)
	}
	if !wait.Sleep(ctx, latency/2) || fails {
		return errors.Join(errStore, ctx.Err())
	}
	return err
}

// losesPart reports whether a checkpoint's part goes astray, as when a host has just lost its mount.
func (s store) losesPart() bool {
	if s.process == nil || path.Base(s.folder) != "checkpoints" {
		return false
	}
	w := s.process.world
	return w.oneIn(4*w.storeFailsOneIn, "part lost", []any{s.process.index, w.now()})
}

func (s store) Put(ctx context.Context, name string, data []byte) error {
	lost := s.losesPart()
	return s.call(ctx, "put", func() error {
		if !lost {
			s.bucket.objects[path.Join(s.folder, name)] = slices.Clone(data)
		}
		return nil
	})
}

func (s store) Create(ctx context.Context, name string, data []byte) error {
	return s.call(ctx, "create", func() error {
		if _, taken := s.bucket.objects[path.Join(s.folder, name)]; taken {
			return fs.ErrExist
		}
		s.bucket.objects[path.Join(s.folder, name)] = slices.Clone(data)
		return nil
	})
}

func (s store) Get(ctx context.Context, name string) (data []byte, err error) {
	err = s.call(ctx, "get", func() error {
		stored, ok := s.bucket.objects[path.Join(s.folder, name)]
		if !ok {
			return fs.ErrNotExist
		}
		data = slices.Clone(stored)
		return nil
	})
	return data, err
}

func (s store) List(ctx context.Context) (names []string, err error) {
	err = s.call(ctx, "list", func() error {
		for full := range s.bucket.objects {
			if name, ok := strings.CutPrefix(full, s.folder+"/"); ok && !strings.Contains(name, "/") {
				names = append(names, name)
			}
		}
		return nil
	})
	slices.Sort(names)
	return names, err
}

func (s store) Delete(ctx context.Context, name string) error {
	return s.call(ctx, "delete", func() error {
		delete(s.bucket.objects, path.Join(s.folder, name))
		return nil
	})
}

func (s store) Below(folders ...string) objects.Store {
	s.folder = path.Join(s.folder, path.Join(folders...))
	return s
}

func (s store) String() string { return "memory:" + s.folder }

// awaitWrite returns in the middle of the next write, or after the given time.
func (b *bucket) awaitWrite(patience time.Duration) {
	select {
	case <-b.wrote: // an earlier one
	default:
	}
	select {
	case <-b.wrote:
	case <-time.After(patience):
	}
}
