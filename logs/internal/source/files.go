package source

import (
	"context"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/spout/tail"
	"github.com/topo/topo/topology"
)

// Files is a source's `files`.
type Files struct {
	groups  []fileGroup // the entries of `groups`, and then a group for `paths`
	Exclude []conf.Text
	flume   conf.Text
	lines   tail.Config // the settings that hold no variable
	// ownStart reports that `multiline` is a pattern, which overrides what the format knows of a record's start.
	ownStart bool
}

// A fileGroup is some patterns, and what the records of their files have in common.
type fileGroup struct {
	paths  []conf.Text
	system conf.Text
	added  record.Added
}

func readFilesInput(m *conf.Map) Input {
	in := &Files{Exclude: m.Get("exclude").Texts(), flume: m.Get("flume_positions_file").Text("")}
	for _, v := range m.Get("groups").List() {
		g := v.Map()
		in.groups = append(in.groups, fileGroup{g.Need("paths").Texts(), g.Get("system").Text(""), record.ReadAdded(g)})
		g.Close()
	}
	paths := m.Get("paths")
	if len(in.groups) == 0 {
		paths = m.Need("paths")
	}
	in.groups = append(in.groups, fileGroup{paths: paths.Texts()})
	in.lines = tail.Config{
		Encoding: conf.Convert(m.Get("encoding"), "", func(name string) (string, error) {
			return name, tail.Config{Paths: []string{"*"}, Encoding: name}.Validate()
		}),
		StartsRecord:   readMultiline(m.Get("multiline")),
		MaxRecordBytes: m.Get("max_record").Size(0, tail.MaxRecordBytes),
		Wait:           m.Get("wait").Duration(0, 100*time.Millisecond),
		StartAtEnd:     m.Get("start").Choice("earliest", "earliest", "latest") == "latest",
		Poll:           m.Get("poll").Duration(0, 100*time.Millisecond),
		KeepDeleted:    m.Get("keep_deleted").Duration(0, time.Second),
	}
	in.ownStart = m.Get("multiline").IsMap()
	m.Close()
	conf.Validate(m, in.Settings)
	return in
}

// readMultiline reads `multiline`, which is a preset or a mapping with a pattern.
func readMultiline(v conf.Value) func([]byte) bool {
	if !v.IsMap() {
		return conf.Convert(v, nil, func(preset string) (func([]byte) bool, error) {
			if !strings.EqualFold(preset, "java") {
				return nil, errors.New(`expected java, or the pattern of a record's first line, as in {start: '^\d{4}-'}`)
			}
			return tail.Java, nil
		})
	}
	m := v.Map()
	defer m.Close()
	start := m.Need("start")
	pattern, err := regexp.Compile(start.Verbatim())
	start.Check(err) // a configuration with a mistake is never run
	return pattern.Match
}

// FilesSettings is a Files with its variables expanded.
type FilesSettings struct {
	tail.Config
	labels map[string]fileLabels // by pattern
}

type fileLabels struct {
	system string // perhaps with {file}
	fields []record.Field
}

// Settings expands the variables.
func (in *Files) Settings(env *conf.Env) (s FilesSettings, err error) {
	s = FilesSettings{in.lines, map[string]fileLabels{}}
	for _, g := range in.groups {
		labels := fileLabels{env.Expand(g.system), g.added.Expand(env)}
		for _, path := range g.paths {
			pattern, err := ExpandPattern(env, path)
			if err == nil {
				err = CheckLocalPath(path, pattern)
			}
			if err != nil {
				return s, err
			}
			if other, twice := s.labels[pattern]; twice && (other.system != labels.system ||
				!slices.Equal(other.fields, labels.fields)) {
				return s, path.Errorf("%q is already in another group, which would take all its files", pattern)
			}
			s.Paths, s.labels[pattern] = append(s.Paths, pattern), labels
		}
	}
	for _, text := range in.Exclude {
		pattern, err := ExpandPattern(env, text)
		if err != nil {
			return s, err
		}
		s.Exclude = append(s.Exclude, pattern)
	}
	if s.FlumePositionsFile = env.Expand(in.flume); s.FlumePositionsFile != "" {
		err = CheckLocalPath(in.flume, s.FlumePositionsFile)
	}
	return s, err
}

// ExpandPattern expands the variables of a pattern of files, and checks its syntax.
func ExpandPattern(env *conf.Env, text conf.Text) (string, error) {
	pattern := env.Expand(text)
	if err := (tail.Config{Paths: []string{pattern}}).Validate(); err != nil {
		return "", text.Errorf("%v", err)
	}
	return pattern, nil
}

// CheckLocalPath refuses a relative path on a cluster, where it would lie in a folder that lasts for one submission.
func CheckLocalPath(setting conf.Text, path string) error {
	if topology.Submitted() && !filepath.IsAbs(path) {
		return setting.Errorf("%q must be an absolute path on a cluster, where each worker runs in a folder of its own",
			path)
	}
	return nil
}

// Connect configures the tail spout of one task. With once, the spout ends at the files' present ends.
func (in *Files) Connect(s *Source, task topology.Task, once bool) (c Connection[tail.Record, tail.Receipt], _ error) {
	settings, err := conf.Resolve(in.Settings)
	if err != nil {
		return c, err
	}
	settings.StopAtEnd, settings.Handover, settings.LookBack = once, s.Handover(), s.marksFragments()
	dir, err := task.Dir()
	if err != nil {
		return c, err
	}
	c.Spout = tail.Spout(settings.Config)
	c.ToRecord, err = s.TimedRecorder(settings, inventoryRereader(settings.Config, dir), task.Logger())
	return c, err
}

// SettingsIn returns the settings that the source's spout runs with, and the folder of its positions. folder is the
// topology's folder on this host.
func (in *Files) SettingsIn(s *Source, folder string) (settings FilesSettings, dir string, err error) {
	if settings, err = conf.Resolve(in.Settings); err == nil {
		settings.Handover = s.Handover()
	}
	return settings, filepath.Join(folder, "components", s.Name), err
}

// Check implements [Input].
func (in *Files) Check(ctx context.Context) error {
	settings, err := conf.Resolve(in.Settings)
	if err != nil {
		return err
	}
	return tail.Check(ctx, settings.Config)
}

// A recorder makes records of lines, with the system and the fields of their file's group.
type recorder struct {
	host   string
	groups map[string]fileLabels // by pattern
	marker *fragmentMarker

	// These belong to the previous line. They save a look-up, since lines come in long runs from one file.
	pattern, path string
	labels        fileLabels
}

// fill makes r, which must be zero, the record of a line. Both structs are large, so neither is passed by value.
func (c *recorder) fill(r *record.Record, line *tail.Record) {
	r.ID, r.Time = layout.FileID(line.Origin, line.Offset), line.Time
	r.Message, r.Raw = line.Text, line.Raw
	r.Header, r.FirstLine = line.Header, line.FirstLine
	r.Origin.Host, r.Origin.File, r.Origin.Offset = c.host, line.Path, line.Offset
	if line.Pattern != c.pattern || line.Path != c.path {
		c.pattern, c.path, c.labels = line.Pattern, line.Path, c.groups[line.Pattern]
		c.labels.system = r.Origin.ExpandSystem(c.labels.system)
	}
	r.System, r.Fields = c.labels.system, c.labels.fields
	if line.Cut || line.Start < line.Offset && !c.marker.isSafe(r, line.Before) {
		r.Fields = append(record.PartFields(layout.FileID(line.Origin, line.Start), line.Cut), r.Fields...)
	} else if line.Unfinished || line.Before != nil {
		c.marker.mark(r, line.Unfinished, line.Before)
	}
}

// Patterns returns the patterns of all groups, as they are written.
func (in *Files) Patterns() (all []conf.Text) {
	for _, group := range in.groups {
		all = append(all, group.paths...)
	}
	return all
}
