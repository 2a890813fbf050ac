package tail

import (
	"log/slog"
	"sync"

	"github.com/fsnotify/fsnotify"

	"github.com/topo/topo/internal/base/wait"
)

// maxWritten is how many written paths are collected between two polls. Any more cause a full scan.
const maxWritten = 4096

// events sums up the file system's notifications since the last poll. They only make polls come sooner: the next scan
// finds whatever they miss.
type events struct {
	written map[string]bool
	moved   bool // a file has appeared or disappeared, or notifications were lost
}

// A watcher collects the events of some folders, on its own goroutine.
type watcher struct {
	notify *fsnotify.Watcher // nil if nothing is watched
	log    *slog.Logger
	warned sync.Once
	// wake is signalled by the first event after a take.
	wake    chan struct{}
	running sync.WaitGroup

	mu     sync.Mutex
	events events
}

func (w *watcher) start() {
	var err error
	if w.notify, err = fsnotify.NewWatcher(); err != nil {
		w.warn(err)
		return
	}
	w.running.Go(func() {
		for {
			select {
			case event, open := <-w.notify.Events:
				if !open {
					return
				}
				w.add(event)
			case <-w.notify.Errors: //nolint:errcheck // it says that events were dropped, so all is scanned again
				w.add(fsnotify.Event{})
			}
		}
	})
}

func (w *watcher) warn(err error) {
	w.warned.Do(func() {
		w.log.Warn("changes to files are found only by polling, and so later: raise fs.inotify's limits", "error", err)
	})
}

func (w *watcher) add(event fsnotify.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.events.written == nil {
		w.events.written = map[string]bool{}
		wait.Wake(w.wake)
	}
	if event.Op == fsnotify.Write && len(w.events.written) < maxWritten {
		w.events.written[event.Name] = true
	} else {
		w.events.moved = true
	}
}

// take returns the collected events, and clears them.
func (w *watcher) take() events {
	w.mu.Lock()
	defer w.mu.Unlock()
	taken := w.events
	w.events = events{}
	return taken
}

// watch sets the watched folders. A new folder causes a scan, since it may have changed before it was watched.
func (w *watcher) watch(folders map[string]bool) {
	if w.notify == nil {
		return
	}
	wanted := map[string]bool{}
	for folder := range folders {
		wanted[realPath(folder)] = true // so that events name files by their real paths
	}
	for _, folder := range w.notify.WatchList() {
		if !wanted[folder] {
			_ = w.notify.Remove(folder) // it fails if the folder has just been deleted, which ends the watch too
		}
		delete(wanted, folder)
	}
	before := len(w.notify.WatchList())
	for folder := range wanted {
		if err := w.notify.Add(folder); err != nil && !isAbsent(err) {
			w.warn(err)
		}
	}
	if len(w.notify.WatchList()) > before {
		w.add(fsnotify.Event{})
	}
}

func (w *watcher) close() {
	if w.notify != nil {
		_ = w.notify.Close() // it holds nothing that could be lost
	}
	w.running.Wait()
}
