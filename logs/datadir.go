package logs

// A file's lines get their ids from its positions, so a run that does not find the positions stores every line again.
// Hence a relative data folder must not simply follow the working directory, which differs between a shell, cron and
// systemd. This file finds the one folder of a pipeline, and leaves the traces by which the next run finds it too:
//
//	FOLDER/.pipelines/ID    a file that holds the configuration's path: the folder is this pipeline's
//	topo-data-ID            beside the configuration, or if that is read-only in the user's home: a link to the folder,
//	                        or the folder itself
//
// The id stands for the configuration file and the variables in its paths, since two pipelines that shared positions
// would each store a part of the lines.

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/topo/topo/logs/internal/conf"
)

const markFolder = ".pipelines"

// A dataFolder is where a pipeline that runs standalone has its positions and dead letters.
type dataFolder struct {
	path    string   // as it was found
	setting string   // data_dir, expanded
	config  string   // the configuration's real path
	id      string   // or "" if no traces are needed
	sources []string // those that have positions
	// roams is set if a run from another working directory could store the same line in the same place.
	roams bool
}

// findDataFolder changes nothing.
func (c *Config) findDataFolder(env *conf.Env) (*dataFolder, error) {
	d := &dataFolder{setting: env.Expand(c.dataDir), config: c.realPath}
	if d.setting == "" {
		return nil, c.dataDir.Errorf("the folder's name is empty")
	}
	d.path = d.setting
	identity := []string{c.realPath}
	// local reports whether a path lies under the working directory. An unset variable is for its own task to report.
	local := func(path conf.Text) bool {
		expanded, _ := conf.Resolve(func(env *conf.Env) (string, error) { return env.Expand(path), nil })
		if expanded != path.String() {
			identity = append(identity, expanded)
		}
		return filepath.IsLocal(expanded)
	}
	for _, source := range c.Sources {
		in, ok := source.input.(*filesInput)
		if !ok {
			continue
		}
		d.sources = append(d.sources, source.name)
		localFiles, localStores := true, true
		for _, group := range in.groups {
			for _, path := range group.paths {
				localFiles = local(path) && localFiles
			}
		}
		for _, sink := range c.Sinks {
			if slices.Contains(sink.from, source) {
				out, isFile := sink.output.(*sqliteOutput)
				localStores = isFile && local(out.path) && localStores
			}
		}
		d.roams = d.roams || !localFiles && !localStores
	}
	if c.realPath == "" || len(d.sources) == 0 {
		return d, nil
	}
	slices.Sort(identity[1:])
	sum := sha256.Sum256([]byte(strings.Join(slices.Compact(identity), "\x00")))
	d.id = fmt.Sprintf("%x", sum[:4])
	d.roams = d.roams && !filepath.IsAbs(d.setting)
	if d.roams {
		d.path = d.search()
	}
	return d, nil
}

// search returns the folder that the pipeline has used, or else the one that it should start.
func (d *dataFolder) search() string {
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
	case exists(here) || sameFile(".", filepath.Dir(d.config)) && canCreate(here) || isVolume(".") && canCreate(here):
		return here
	case canCreate(beside) && !isClaimed(beside):
		return beside
	}
	for _, place := range private[:len(private)-1] { // the last may be emptied, and so only ever holds a link
		if canCreate(place) {
			return place
		}
	}
	return here
}

func (d *dataFolder) beside() string { return filepath.Join(filepath.Dir(d.config), d.setting) }

// privatePlaces returns the paths that only this pipeline uses, and that depend on no working directory.
func (d *dataFolder) privatePlaces() []string {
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

// isTrusted reports false for what another user has put in the folder that all can write to.
func isTrusted(place string) bool {
	var info unix.Stat_t
	return filepath.Dir(place) != sharedTemp || unix.Lstat(place, &info) == nil && int(info.Uid) == os.Getuid()
}

// isOurs reports whether the pipeline has used a folder. One that no pipeline has marked is known by its positions.
func (d *dataFolder) isOurs(folder string) bool {
	return exists(filepath.Join(folder, markFolder, d.id)) || !isClaimed(folder) && d.hasPositions(folder)
}

func (d *dataFolder) hasPositions(folder string) bool {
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

// isNew reports whether a run that uses the folder reads its files for the first time.
func (d *dataFolder) isNew() bool {
	return d.id != "" && !exists(filepath.Join(d.path, markFolder, d.id)) && !d.hasPositions(d.path)
}

// claim leaves the traces, as a run starts.
func (d *dataFolder) claim(isNew bool, log *slog.Logger) {
	if d.id == "" {
		return
	}
	folder, err := filepath.Abs(d.path)
	if isNew {
		log.Info("this is a first run: the positions of files will be kept in a new data folder", "data_dir", folder)
	}
	err = cmp.Or(err, os.MkdirAll(filepath.Join(folder, markFolder), 0o700))
	err = cmp.Or(err, os.WriteFile(filepath.Join(folder, markFolder, d.id), []byte(d.config), 0o600))
	if err == nil && d.roams {
		err = d.link(folder)
	}
	if err != nil && d.roams {
		log.Warn("a run from another working directory may store the files again: set an absolute data_dir",
			"data_dir", folder, "error", err)
	}
}

// link makes the folder reachable under its relative name, for `topo dead-letters`, and from any working directory.
func (d *dataFolder) link(folder string) (failures error) {
	_ = os.Symlink(folder, d.setting) // it fails if the name is taken or the directory is read-only, which does no harm
	for _, place := range d.privatePlaces() {
		if exists(place) && isTrusted(place) {
			if other, _ := filepath.EvalSymlinks(place); !sameFile(place, folder) {
				return fmt.Errorf("this configuration has a second data folder, %s", other)
			}
			return nil
		}
	}
	if sameFile(folder, d.beside()) {
		return nil
	}
	for _, place := range d.privatePlaces() {
		if _, err := os.Readlink(place); err == nil {
			_ = os.Remove(place) // its folder is gone; if it stays, Symlink says so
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

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// canCreate reports whether a folder can be written to, or made.
func canCreate(path string) bool {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) && path != filepath.Dir(path) {
		return canCreate(filepath.Dir(path))
	}
	return unix.Access(path, unix.W_OK|unix.X_OK) == nil
}

// isVolume reports whether a folder is a file system of its own, and not a temporary one. Whoever runs a container in
// its volume means the data to be there, and all else is gone with the container.
func isVolume(dir string) bool {
	var own, parent unix.Stat_t
	return unix.Stat(dir, &own) == nil && unix.Stat(filepath.Join(dir, ".."), &parent) == nil && own.Dev != parent.Dev &&
		!sameFile(dir, os.TempDir())
}
