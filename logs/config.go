package logs

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/topology"
)

const (
	defaultDataDir = "./topo-data"
	maxTasks       = 1024
)

// Config is a checked configuration file. Its variables, written ${VAR}, are expanded only by the code that uses them.
type Config struct {
	// Sources and Sinks are in the file's order. Neither is empty, and each source is taken by some sink.
	Sources []*Source
	Sinks   []*Sink
	// DeadLetters is nil unless the dead letters go to Kafka.
	DeadLetters *DeadLetterTopic

	path           string
	realPath       string // with no links; or "" if the configuration came through a pipe
	dataDir        conf.Text
	maxLetterBytes int // or 0 for the runtime's default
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
		c.realPath, _ = filepath.EvalSymlinks(absolute) // it is "" after an error
	}
	return c, nil
}

func parseConfig(path string, data []byte) (*Config, error) {
	doc, err := conf.Parse(path, data)
	if err != nil {
		return nil, err
	}
	root := doc.Root().Map()
	c := &Config{path: path, dataDir: root.Get("data_dir").Text(defaultDataDir)}
	taken := stageNames{}
	sources := root.Need("sources").List()
	for _, v := range sources {
		c.Sources = append(c.Sources, readSource(v.Map(), taken))
	}
	sinks := root.Need("sinks").List()
	for _, v := range sinks {
		c.Sinks = append(c.Sinks, readSink(v.Map(), taken, c.Sources))
	}
	c.readDeadLetters(root.Get("dead_letters").Map())
	root.Close()
	if err := doc.Err(); err != nil {
		return nil, err
	}
	for i, source := range c.Sources {
		source.config = c
		sources[i].Check(c.link(source))
		sources[i].Check(checkSharedGroup(source, c.Sources[:i]))
	}
	for i, sink := range c.Sinks {
		sink.config = c
		sinks[i].Check(checkSharedDocuments(sink))
	}
	if err := doc.Err(); err != nil {
		return nil, err
	}
	return c, nil
}

// link notes what the source's sinks ask of it, and says what is wrong with the way that its records take.
func (c *Config) link(source *Source) error {
	const loop = "the source %q reads the topic that %s to, so records would go round for ever: use another topic"
	taken := false
	for _, sink := range c.Sinks {
		if !slices.Contains(sink.from, source) {
			continue
		}
		taken, source.ordered = true, source.ordered || sink.keepsOrder()
		if out, ok := sink.output.(*kafkaOutput); ok && source.reads(&out.kafkaAccess, out.topic) {
			return fmt.Errorf(loop, source.name, "its sink "+sink.name+" writes")
		}
	}
	if d := c.DeadLetters; d != nil && source.reads(&d.kafkaAccess, d.topic) {
		return fmt.Errorf(loop, source.name, "the dead letters go")
	}
	if !taken {
		return fmt.Errorf("no sink takes the source %q, so its records would be lost: add it to a sink's from", source.name)
	}
	return nil
}

// Settings returns what the file says of the topology as a whole, to pass to [topology.New]: its data folder, and the
// limit on its local dead letters.
func (c *Config) Settings() ([]topology.Setting, error) {
	folder, err := c.dataFolder()
	if err != nil {
		return nil, err
	}
	isNew := folder.isNew()
	var once sync.Once
	for _, source := range c.Sources {
		source.onStart = func(log *slog.Logger) {
			once.Do(func() {
				folder.claim(isNew, log)
				c.leaveSignpost(folder)
			})
		}
	}
	settings := []topology.Setting{topology.DataDir(folder.path)}
	if c.maxLetterBytes != 0 {
		settings = append(settings, topology.MaxDeadLetterBytes(c.maxLetterBytes))
	}
	return settings, nil
}

// DataDir returns the folder under which a topology that runs standalone has its positions and dead letters. Where
// another working directory would otherwise store a file again, a relative `data_dir` starts at the configuration's
// folder: see docs/logs/README.md. On a cluster the supervisor provides the folder, and `data_dir` is not read.
func (c *Config) DataDir() (string, error) {
	folder, err := c.dataFolder()
	if err != nil {
		return "", err
	}
	return folder.path, nil
}

func (c *Config) dataFolder() (*dataFolder, error) {
	if topology.Submitted() {
		return &dataFolder{path: defaultDataDir}, nil
	}
	return conf.Resolve(c.findDataFolder)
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

// stageNames holds the names of the sources and sinks so far. They name components, and so share one space.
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

// readHosts returns the labels that a host must have, or nil if the stage has no `hosts`.
func readHosts(m *conf.Map) map[string]string {
	v := m.Get("hosts")
	if !v.Present() {
		return nil
	}
	labels := map[string]string{}
	for label, value := range v.Map().All() {
		labels[label] = value.String("")
	}
	return labels
}
