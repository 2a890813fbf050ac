package logs

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/topo/topo/internal/base/opaque"
	"github.com/topo/topo/internal/base/option"
	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/datadir"
	"github.com/topo/topo/logs/internal/sink"
	"github.com/topo/topo/logs/internal/source"
	"github.com/topo/topo/spout/tail"
	"github.com/topo/topo/topology"
)

const maxTasks = 1024

// Config is a checked configuration file. Its variables, written ${VAR}, are expanded only by the code that uses them.
type Config struct {
	// Sources and Sinks are in the file's order. Neither is empty, and each source is taken by some sink.
	Sources []*Source
	Sinks   []*Sink
	// DeadLetters is nil unless the dead letters go to Kafka.
	DeadLetters *DeadLetterTopic

	file               *sink.File
	dataDir            *datadir.Locator
	maxDeadLetterBytes int // or 0 for the runtime's default
}

// Load reads a configuration file. The error lists every mistake with its line, one a line.
// It connects to nothing, and reads no variable.
func Load(path string) (*Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, conf.MaxSize+1))
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	c, err := parseConfig(path, data)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		absolute, _ := filepath.Abs(path)
		c.file.RealPath, _ = filepath.EvalSymlinks(absolute) // it is "" after an error
	}
	return c, nil
}

func parseConfig(path string, data []byte) (*Config, error) {
	doc, err := conf.Parse(path, data)
	if err != nil {
		return nil, err
	}
	root := doc.Root().Map()
	c := &Config{file: &sink.File{Path: path}}
	c.dataDir = datadir.NewLocator(root, c.file)
	taken := stageNames{}
	sources := root.Need("sources").List()
	for _, v := range sources {
		c.readSource(v.Map(), taken)
	}
	sinks := root.Need("sinks").List()
	for _, v := range sinks {
		c.readSink(v.Map(), taken)
	}
	c.readDeadLetters(root.Get("dead_letters").Map())
	root.Close()
	if err := doc.Err(); err != nil {
		return nil, err
	}
	for i, src := range c.file.Sources {
		src.Handover = func() *tail.Handover { return c.dataDir.Handover(src) }
		sources[i].Check(c.link(src))
		sources[i].Check(source.CheckSharedGroup(src, c.file.Sources[:i]))
	}
	for i, sink := range c.file.Sinks {
		sinks[i].Check(sink.CheckSources())
	}
	if err := doc.Err(); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Config) readSource(m *conf.Map, taken stageNames) {
	name := taken.read(m)
	s := &Source{placement: readPlacement(m, "source "+name), spec: source.Read(m, name)}
	c.Sources, c.file.Sources = append(c.Sources, s), append(c.file.Sources, s.spec)
}

func (c *Config) readSink(m *conf.Map, taken stageNames) {
	name := taken.read(m)
	s := &Sink{placement: readPlacement(m, "sink "+name), spec: sink.Read(m, name, c.file)}
	if !m.Has("from") {
		m.Get("from") // so that Close can suggest it for a misspelt key
		s.from, s.spec.From = c.Sources, c.file.Sources
	} else {
		for _, v := range m.Need("from").List() {
			source, err := c.Source(v.String(""))
			v.Check(err)
			if err == nil && !slices.Contains(s.from, source) {
				s.from, s.spec.From = append(s.from, source), append(s.spec.From, source.spec)
			}
		}
	}
	m.Close()
	c.Sinks, c.file.Sinks = append(c.Sinks, s), append(c.file.Sinks, s.spec)
}

// link notes whether a sink needs the source's records in order. It returns an error if no sink takes the source, or if
// the source reads a topic that the pipeline writes to.
func (c *Config) link(source *source.Source) error {
	const loop = "the source %q reads the topic that %s to, so records would go round for ever: use another topic"
	taken := false
	for _, sink := range c.file.Sinks {
		if !slices.Contains(sink.From, source) {
			continue
		}
		taken, source.Ordered = true, source.Ordered || sink.Output.KeepsOrder()
		if sink.Feeds(source) {
			return fmt.Errorf(loop, source.Name, "its sink "+sink.Name+" writes")
		}
	}
	if d := c.DeadLetters; d != nil && source.Reads(&d.access, d.topic) {
		return fmt.Errorf(loop, source.Name, "the dead letters go")
	}
	if !taken {
		return fmt.Errorf("no sink takes the source %q, so its records would be lost: add it to a sink's from", source.Name)
	}
	return nil
}

// Settings returns what the file says of the topology as a whole, to pass to [topology.New]: its data folder, and the
// limit on its local dead letters.
func (c *Config) Settings() ([]topology.Setting, error) {
	folder, err := c.dataDir.Find()
	if err != nil {
		return nil, err
	}
	onStart := c.dataDir.OnStart(folder)
	for _, source := range c.Sources {
		source.onStart = onStart
	}
	settings := []topology.Setting{topology.DataDir(folder.Path)}
	if c.maxDeadLetterBytes != 0 {
		settings = append(settings, topology.MaxDeadLetterBytes(c.maxDeadLetterBytes))
	}
	return settings, nil
}

// DataDir returns the folder under which a topology that runs standalone has its positions and dead letters. Where
// another working directory would otherwise store a file again, a relative `data_dir` starts at the configuration's
// folder: see docs/logs/configuration.md. On a cluster the supervisor provides the folder, and `data_dir` is not read.
func (c *Config) DataDir() (string, error) {
	folder, err := c.dataDir.Find()
	if err != nil {
		return "", err
	}
	return folder.Path, nil
}

// Source returns the source of that name. The name may be empty if there is only one.
func (c *Config) Source(name string) (*Source, error) { return find("source", c.Sources, name) }

// Sink returns the sink of that name. The name may be empty if there is only one.
func (c *Config) Sink(name string) (*Sink, error) { return find("sink", c.Sinks, name) }

func find[T interface{ Name() string }](kind string, all []T, name string) (none T, _ error) {
	var names []string
	for _, item := range all {
		if item.Name() == name || name == "" && len(all) == 1 {
			return item, nil
		}
		names = append(names, item.Name())
	}
	if name == "" {
		return none, fmt.Errorf("name a %s, since there are several: %q", kind, names)
	}
	return none, fmt.Errorf("there is no %s %.80q: %s", kind, name, conf.Suggest(name, names))
}

// stageNames holds the names of the sources and sinks that have been read. Both name components, so a source and a sink
// cannot share a name.
type stageNames map[string]bool

// A stage's name has no dot and is short, which leaves room for the components that derive from it, such as NAME.parse.
var stageName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,47}$`)

func (taken stageNames) read(m *conf.Map) string {
	return conf.Convert(m.Need("name"), "", func(name string) (string, error) {
		switch {
		case !stageName.MatchString(name):
			return "", fmt.Errorf("%.80q is not allowed: use up to 48 ASCII letters, digits, '_' or '-', "+
				"and start with a letter or a digit", name)
		case taken[name]:
			return "", fmt.Errorf("another source or sink is already called %q", name)
		}
		taken[name] = true
		return name, nil
	})
}

// CheckGroups returns an error if two Kafka sources would divide a topic's records between them, in a way that [Load]
// cannot see: through variables, or through different addresses of one cluster. Call it before a run.
//
// It connects only where two sources have the same group and topic, and no broker in common. If neither's brokers
// answer, the error is [topology.Unavailable]. It skips a source whose settings cannot be read here.
func (c *Config) CheckGroups(ctx context.Context) error {
	return source.CheckGroups(ctx, c.file.Sources)
}

// A placement is the `tasks` and `hosts` of a source or a sink.
type placement struct {
	entry string // such as "source web", for messages
	tasks int
	hosts map[string]string // the labels that a host must have, or nil if there is no `hosts`
}

func readPlacement(m *conf.Map, entry string) placement {
	p := placement{entry: entry, tasks: m.Get("tasks").Int(1, 1, maxTasks)}
	if v := m.Get("hosts"); v.Present() {
		p.hosts = map[string]string{}
		for label, value := range v.Map().All() {
			p.hosts[label] = value.String("")
		}
	}
	return p
}

// options puts so many tasks on each host that has the labels, or else anywhere. It also tells the diagnosis that
// `tasks` is the only setting of the component that an operator can change.
func (p placement) options(tasks int) []topology.Option {
	setting := fmt.Sprintf("`tasks` of the %s in the YAML file", p.entry)
	configured := opaque.New[topology.Option](option.Private{ConfigKeys: map[string]string{"Tasks": setting}})
	options := []topology.Option{topology.Tasks(tasks), configured}
	if p.hosts != nil {
		options = append(options, topology.OnEachHost(p.hosts))
	}
	return options
}

// notConfigurable tells the diagnosis that the YAML file has no key for any option of a component.
var notConfigurable = opaque.New[topology.Option](option.Private{ConfigKeys: map[string]string{}})
