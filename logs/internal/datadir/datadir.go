package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/sink"
	"github.com/topo/topo/logs/internal/source"
	"github.com/topo/topo/topology"
)

const markFolder = ".pipelines"

const defaultDataDir = "./topo-data"

// A Locator finds the folders in which a pipeline has its data, or has had it.
type Locator struct {
	*sink.File
	dataDir conf.Text
}

// NewLocator reads `data_dir` from the top of a configuration. The file may be filled in later.
func NewLocator(root *conf.Map, file *sink.File) *Locator {
	return &Locator{file, root.Get("data_dir").Text(defaultDataDir)}
}

// Find returns the pipeline's data folder, and changes nothing. On a cluster `data_dir` is not read.
func (c *Locator) Find() (*Folder, error) {
	if topology.Submitted() {
		return &Folder{Path: defaultDataDir}, nil
	}
	return conf.Resolve(c.findDataFolder)
}

// A Folder is where a pipeline that runs standalone has its positions and dead letters.
type Folder struct {
	Path    string   // relative or absolute, as the search found it
	setting string   // data_dir, expanded
	config  string   // the configuration's real path
	id      string   // of the pipeline, or "" if it needs no markers
	sources []string // the names of the sources that have positions
	// searched is set if a run from another working directory could store the same line in the same store. The folder
	// is then searched for, and not simply taken from data_dir.
	searched bool
}

func (c *Locator) findDataFolder(env *conf.Env) (*Folder, error) {
	d := &Folder{setting: env.Expand(c.dataDir), config: c.RealPath}
	if d.setting == "" {
		return nil, c.dataDir.Errorf("the folder's name is empty")
	}
	d.Path = d.setting
	identity := []string{c.RealPath}
	// local reports whether a path lies under the working directory. A variable that is not set is reported later, by
	// the task that needs it.
	local := func(path conf.Text) bool {
		expanded, _ := path.Resolve()
		if expanded != path.String() {
			identity = append(identity, expanded)
		}
		return filepath.IsLocal(expanded)
	}
	for _, src := range c.Sources {
		in, ok := src.Input.(*source.Files)
		if !ok {
			continue
		}
		d.sources = append(d.sources, src.Name)
		localFiles, localStores := true, true
		for _, path := range in.Patterns() {
			localFiles = local(path) && localFiles
		}
		for _, dst := range c.Sinks {
			if slices.Contains(dst.From, src) {
				out, isFile := dst.Output.(*sink.SQLite)
				localStores = isFile && local(out.Path) && localStores
			}
		}
		d.searched = d.searched || !localFiles && !localStores
	}
	if c.RealPath == "" || len(d.sources) == 0 {
		return d, nil
	}
	slices.Sort(identity[1:])
	d.id = sink.ShortHash(slices.Compact(identity)...)[:8]
	d.searched = d.searched && !filepath.IsAbs(d.setting)
	if d.searched {
		d.Path = d.search()
	}
	return d, nil
}

// search returns the folder that the pipeline has used before, or else the folder that it should create.
func (d *Folder) search() string {
	here, beside, private := d.setting, d.beside(), d.privatePlaces()
	if d.isOurs(here) {
		return here
	}
	for _, place := range private {
		if folder, err := filepath.EvalSymlinks(place); err == nil && isTrusted(place) {
			return folder
		}
	}
	switch {
	case d.isOurs(beside):
		return beside
	case exists(here) || sink.SameFile(".", filepath.Dir(d.config)) && canCreate(here) || isVolume(".") && canCreate(here):
		return here
	case canCreate(beside) && !isClaimed(beside):
		return beside
	}
	for _, place := range private[:len(private)-1] { // the last is in a temporary folder, and so only ever holds a link
		if canCreate(place) {
			return place
		}
	}
	return here
}

func (d *Folder) beside() string { return filepath.Join(filepath.Dir(d.config), d.setting) }

// privatePlaces returns the paths that only this pipeline uses, and that depend on no working directory.
func (d *Folder) privatePlaces() []string {
	name := "topo-data-" + d.id
	places := []string{filepath.Join(filepath.Dir(d.config), name)}
	if place := inUsersState(name); place != "" {
		places = append(places, place)
	}
	return append(places, filepath.Join(sharedTemp, fmt.Sprintf("%s-%d", name, os.Getuid())))
}

// inUsersState returns a path in the user's own folder for Topo, or "" if the user has no home.
func inUsersState(name string) string {
	home := os.Getenv("HOME")
	if u, err := user.Current(); err == nil {
		home = cmp.Or(home, u.HomeDir)
	}
	if !filepath.IsAbs(home) {
		return ""
	}
	return filepath.Join(home, ".local", "state", "topo", name)
}

const sharedTemp = "/var/tmp"

// isTrusted reports false for a file that another user has put in the shared temporary folder.
func isTrusted(place string) bool {
	var info unix.Stat_t
	return filepath.Dir(place) != sharedTemp || unix.Lstat(place, &info) == nil && int(info.Uid) == os.Getuid()
}

// isOurs reports whether the pipeline has used a folder. A folder that no pipeline has marked is recognised by its
// positions.
func (d *Folder) isOurs(folder string) bool {
	return exists(filepath.Join(folder, markFolder, d.id)) || !isClaimed(folder) && d.hasPositions(folder)
}

func (d *Folder) hasPositions(folder string) bool {
	return slices.ContainsFunc(d.sources, func(source string) bool {
		found, _ := fs.Glob(os.DirFS(folder), "*/components/"+source) // a source's name has no wildcard
		return len(found) > 0
	})
}

// isClaimed reports whether a folder has the mark of a configuration that has not been moved or removed since.
func isClaimed(folder string) bool {
	marks, _ := os.ReadDir(filepath.Join(folder, markFolder))
	return slices.ContainsFunc(marks, func(mark fs.DirEntry) bool {
		config, err := os.ReadFile(filepath.Join(folder, markFolder, mark.Name()))
		return err == nil && exists(string(config))
	})
}

// claim marks the folder as the pipeline's, and makes the links to it.
func (d *Folder) claim(isNew bool, log *slog.Logger) {
	if d.id == "" {
		return
	}
	folder, err := filepath.Abs(d.Path)
	if isNew {
		log.Info("this is a first run: the positions of files will be kept in a new data folder", "data_dir", folder)
	}
	err = cmp.Or(err, os.MkdirAll(filepath.Join(folder, markFolder), 0o700))
	err = cmp.Or(err, os.WriteFile(filepath.Join(folder, markFolder, d.id), []byte(d.config), 0o600))
	if err == nil && d.searched {
		err = d.link(folder)
	}
	if err != nil && d.searched {
		log.Warn("a run from another working directory may store the files again: set an absolute data_dir",
			"data_dir", folder, "error", err)
	}
}

// link makes the folder reachable under its relative name, for `topo dead-letters`, and from any working directory.
func (d *Folder) link(folder string) (failures error) {
	_ = os.Symlink(folder, d.setting) // it fails if the name is taken or the directory is read-only, which does no harm
	for _, place := range d.privatePlaces() {
		if exists(place) && isTrusted(place) {
			if other, _ := filepath.EvalSymlinks(place); !sink.SameFile(place, folder) {
				return fmt.Errorf("this configuration has a second data folder, %s", other)
			}
			return nil
		}
	}
	if sink.SameFile(folder, d.beside()) {
		return nil
	}
	for _, place := range d.privatePlaces() {
		if _, err := os.Readlink(place); err == nil {
			_ = os.Remove(place) // the link's folder is gone; if this fails, so does Symlink
		}
		err := cmp.Or(os.MkdirAll(filepath.Dir(place), 0o700), os.Symlink(folder, place))
		if err == nil {
			return nil
		}
		failures = errors.Join(failures, err)
	}
	return failures
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// canCreate reports whether a folder can be written to, or made.
func canCreate(path string) bool {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) && path != filepath.Dir(path) {
		return canCreate(filepath.Dir(path))
	}
	return unix.Access(path, unix.W_OK|unix.X_OK) == nil
}

// isVolume reports whether a folder is a mount point other than the temporary folder. A container that runs in a volume
// is meant to keep its data there, since everything else is lost with the container.
func isVolume(dir string) bool {
	var own, parent unix.Stat_t
	return unix.Stat(dir, &own) == nil && unix.Stat(filepath.Join(dir, ".."), &parent) == nil && own.Dev != parent.Dev &&
		!sink.SameFile(dir, os.TempDir())
}

// OnStart returns the function to call once a run that uses the folder has started. It marks the folder as the
// pipeline's, and does so only on its first call.
func (c *Locator) OnStart(d *Folder) func(*slog.Logger) {
	isNew := d.id != "" && !exists(filepath.Join(d.Path, markFolder, d.id)) && !d.hasPositions(d.Path)
	var once sync.Once
	return func(log *slog.Logger) {
		once.Do(func() {
			d.claim(isNew, log)
			c.linkForWorkers(d)
		})
	}
}
