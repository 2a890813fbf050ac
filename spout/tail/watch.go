package tail

import (
	"log/slog"
	"sync"

	"github.com/fsnotify/fsnotify"

	"github.com/topo/topo/internal/base/wait"
)

// maxWritten is how many paths the news can name. Past it, everything is looked at.
const maxWritten = 4096

// news is what the system has announced since the last look. It only makes looks come sooner: whatever it misses, the
// next scan finds.
type news struct {
	written map[string]bool
	moved   bool // a file has come or gone, or announcements were lost
}

// A watcher gathers the news of some folders, on a goroutine of its own.
type watcher struct {
	notify *fsnotify.Watcher // nil if nothing is watched
	log    *slog.Logger
	warned sync.Once
	// wake gets a value when there is news after there was none.
	wake    chan struct{}
	running sync.WaitGroup

	mu   sync.Mutex
	news news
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
			case <-w.notify.Errors: //nolint:errcheck // it says that events were dropped, so all is scanned anew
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
	if w.news.written == nil {
		w.news.written = map[string]bool{}
		wait.Wake(w.wake)
	}
	if event.Op == fsnotify.Write && len(w.news.written) < maxWritten {
		w.news.written[event.Name] = true
	} else {
		w.news.moved = true
	}
}

// take returns the news, and starts afresh.
func (w *watcher) take() news {
	w.mu.Lock()
	defer w.mu.Unlock()
	taken := w.news
	w.news = news{}
	return taken
}

// watch makes folders the ones that are watched. A new one is news, since it may have changed before it was watched.
func (w *watcher) watch(folders map[string]bool) {
	if w.notify == nil {
		return
	}
	wanted := map[string]bool{}
	for folder := range folders {
		wanted[realPath(folder)] = true // so that announcements name files by their real paths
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
