package sink

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/reader"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/source"
	"github.com/topo/topo/topology"
)

// A File is what sinks know of the whole configuration. Retention depends on the file and on its other sinks.
type File struct {
	Path     string // as it was given
	RealPath string // with no links; or "" if the configuration came through a pipe
	Sources  []*source.Source
	Sinks    []*Sink
}

// Sink is one entry of the configuration's `sinks`.
type Sink struct {
	Name   string
	Kind   string
	From   []*source.Source
	Output Output
	config *File
}

// An Output is one kind of sink. The package's overview has the steps for adding one.
type Output interface {
	// Bolt returns the factory and the options of the bolt that stores the records. The bolt must come from bolt.Batch
	// or bolt.BatchOf. Placement holds the options for the sink's `tasks` and `hosts`, which most outputs return as they
	// are. An output that needs another placement makes its own from hosts.
	Bolt(placement []topology.Option, hosts map[string]string) (BoltFactory, []topology.Option)
	// KeepsOrder reports whether the bolt needs the records of each key in their order.
	KeepsOrder() bool
	// Check expands the variables and tries to reach the store. It writes nothing.
	Check(ctx context.Context) error

	// Readable reports whether the store can be queried. If it cannot, Open returns an error that says so.
	Readable() bool
	// Open returns a reader of the stored records.
	Open(ctx context.Context) (reader.Reader, error)
	// Audit passes each stored record to to.Add. If the store cannot list its records, Audit sets to.Unreadable to a
	// function that is always true, and returns nil. The audit then counts this sink's records as unknown, and goes on.
	Audit(ctx context.Context, to *AuditTarget) error
	// remask passes each stored record to run.apply, and stores the replacements. If the store cannot change its
	// records, remask returns an error that wraps [ErrImmutable].
	remask(ctx context.Context, run *remaskRun) error

	// destination returns the expanded settings that say where the records go, such as an address and a table. Their
	// hash is stored, so a released output must never change them or their order.
	destination() []string
}

// A BoltFactory makes the bolt of one of a sink's tasks.
type BoltFactory = topology.BoltFactory[record.Record, topology.None]

// A recordBolt is the result of a BoltFactory.
type recordBolt = topology.Bolt[record.Record, topology.None]

// outputs maps each kind's key to the function that reads its settings, given the sink's `systems`.
var outputs = map[string]func(*Sink, *conf.Map, record.Systems) Output{
	"elasticsearch": readElasticOutput,
	"hbase":         readHBaseOutput,
	"kafka":         readKafkaOutput,
	"sqlite":        readSQLiteOutput,
}

// Read reads the keys of a sink's entry that describe its store. The caller sets From.
func Read(m *conf.Map, name string, file *File) *Sink {
	s := &Sink{Name: name, config: file}
	systems := record.ReadSystems(m.Get("systems"))
	if kind, settings := m.OneOf(slices.Sorted(maps.Keys(outputs))...); kind != "" {
		s.Kind, s.Output = kind, outputs[kind](s, settings.Map(), systems)
	}
	return s
}

// Destination returns a hash of the place that the sink writes to, whatever the sink is called. Files sources store it
// with their positions, as retention stores location with its claims, so the two cannot share one format.
func (s *Sink) Destination() string {
	return ShortHash(append([]string{s.Kind}, s.Output.destination()...)...)
}

// Feeds reports whether the sink writes to a topic that the source reads.
func (s *Sink) Feeds(source *source.Source) bool {
	out, ok := s.Output.(*Kafka)
	return ok && source.Reads(&out.Access, out.topic)
}

// CheckSources returns an error if the records of two of the sink's sources would overwrite each other.
func (s *Sink) CheckSources() error {
	if out, ok := s.Output.(*Elastic); !ok || strings.Contains(out.index.String(), "{system}") {
		return nil
	}
	return source.CheckSharedDocuments(s.From)
}

// ShortHash returns 16 hexadecimal digits that stand for the parts. Claims and positions store such hashes, so the
// function must not change.
func ShortHash(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return fmt.Sprintf("%x", sum[:8])
}

// Absolute returns the absolute form of a path, or the path as it is if the working directory is gone.
func Absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

// SameFile reports whether two paths lead to one existing file.
func SameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// expandedSet returns the expanded texts as one string that does not depend on their order.
func expandedSet(texts []conf.Text) string {
	return strings.Join(slices.Sorted(slices.Values(conf.EachText(texts, conf.Text.Expanded))), ",")
}
