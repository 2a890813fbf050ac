package sink

// A sink gets the records of all its sources as one stream, so it tells a record's input by the record's origin. A record
// that several inputs could have given counts as a record of each, and the longest of their claims keeps it.

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/kafkaio"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/source"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/spout/tail"
)

// An inputID is the part of a signature that says what is read.
type inputID struct {
	// Input is a pattern of files, a topic, a pattern of topics or a listening address.
	Input   string   `json:"input"`
	Exclude []string `json:"exclude,omitempty"`
	Group   string   `json:"group,omitempty"`
	Brokers []string `json:"brokers,omitempty"`
}

// covers reports whether the input reads everything that a stored claim's input read.
func (id inputID) covers(old inputID) bool {
	narrower := slices.ContainsFunc(id.Exclude, func(pattern string) bool { return !slices.Contains(old.Exclude, pattern) })
	sameCluster := len(id.Brokers) == 0 || len(old.Brokers) == 0 ||
		slices.ContainsFunc(id.Brokers, func(broker string) bool { return slices.Contains(old.Brokers, broker) })
	return id.Input == old.Input && sameCluster && !narrower
}

// A sinkInput is one input of one of a sink's sources.
type sinkInput struct {
	inputID
	source *source.Source
	files  *tail.Config
	topics *kafka.Config
	// relays is set if the input passes on records whose origins name some other place. If all such records have one
	// system, system is set to it.
	relays bool
	system string
}

// inputs returns the inputs of the sink's sources. A setting whose variable is not set here is taken as it is written.
func (s *Sink) inputs() (all []sinkInput) {
	for _, src := range s.From {
		switch in := src.Input.(type) {
		case *source.Files:
			all = append(all, s.fileInputs(src, in)...)
		case *source.Kafka:
			all = append(all, topicInputs(src, in)...)
		case *source.HTTP:
			all = append(all, listenerInput(src, "http", in.Addr))
		case *source.Flume:
			all = append(all, listenerInput(src, "flume", in.Addr))
		}
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(all, func(in sinkInput) bool { // a source may name an input twice
		twice := seen[in.source.Name+" "+in.Input]
		seen[in.source.Name+" "+in.Input] = true
		return twice
	})
}

func (s *Sink) fileInputs(src *source.Source, in *source.Files) (all []sinkInput) {
	pattern := func(t conf.Text) string {
		value, err := conf.Resolve(func(env *conf.Env) (string, error) { return source.ExpandPattern(env, t) })
		if err != nil {
			return t.String()
		}
		return value
	}
	exclude := conf.EachText(in.Exclude, pattern)
	hashes := conf.EachText(in.Exclude, func(t conf.Text) string { return ShortHash(pattern(t)) })
	for _, text := range in.Patterns() {
		all = append(all, sinkInput{
			inputID: inputID{Input: ShortHash("files", s.locate(pattern(text))), Exclude: hashes},
			source:  src, files: &tail.Config{Paths: []string{pattern(text)}, Exclude: exclude},
		})
	}
	return all
}

// locate returns a pattern of files in a form that does not depend on the working directory. For a SQLite sink, a
// relative pattern is made relative to the database file, so that a folder with both can be moved.
func (s *Sink) locate(pattern string) string {
	if out, ok := s.Output.(*SQLite); ok && !filepath.IsAbs(pattern) {
		if relative, err := filepath.Rel(filepath.Dir(out.place()), Absolute(pattern)); err == nil {
			return relative
		}
	}
	return Absolute(pattern)
}

func topicInputs(source *source.Source, in *source.Kafka) (all []sinkInput) {
	id := inputID{Group: ShortHash(in.Group.Expanded())}
	for _, list := range in.Brokers {
		for _, address := range kafkaio.BrokerAddresses(list.Expanded()) {
			id.Brokers = append(id.Brokers, ShortHash(address))
		}
	}
	slices.Sort(id.Brokers)
	add := func(kind, name string, cfg kafka.Config) {
		id.Input = ShortHash(kind, name)
		all = append(all, sinkInput{inputID: id, source: source, topics: &cfg, relays: in.Relays()})
	}
	for _, topic := range in.Topics {
		add("topic", topic.Expanded(), kafka.Config{Topics: []string{topic.Expanded()}})
	}
	if len(in.Topics) == 0 {
		add("topics", in.Pattern.Expanded(), kafka.Config{Pattern: in.Pattern.Expanded()})
	}
	return all
}

func listenerInput(source *source.Source, kind string, addr conf.Text) sinkInput {
	in := sinkInput{inputID: inputID{Input: ShortHash(kind, addr.Expanded())}, source: source, relays: true}
	if kind == "http" { // a Flume event's header could give a record another system
		in.system = source.UnalteredSystem()
	}
	return in
}

// An attribution finds the inputs that a sink's records came from. It is safe for concurrent use.
type attribution struct {
	inputs   []sinkInput
	all      []int
	host     string
	bySystem bool // some input has a fixed system

	mu    sync.Mutex
	known map[recordOrigin][]int
}

// A recordOrigin holds the parts of a record that show which inputs it may have come from.
type recordOrigin struct {
	system, file, topic string
	direct              bool // no agent or sender can have passed it on
}

func newAttribution(s *Sink) *attribution {
	a := &attribution{inputs: s.inputs(), known: map[recordOrigin][]int{}}
	a.host, _ = os.Hostname() // if that fails, a file's record counts as possibly relayed
	a.all = a.where(func(sinkInput) bool { return true })
	a.bySystem = slices.ContainsFunc(a.inputs, func(in sinkInput) bool { return in.system != "" })
	return a
}

// inputsOf returns the indices of the inputs that a record may have come from. There is at least one. The caller must
// not change the slice.
func (a *attribution) inputsOf(r *record.Record) []int {
	if len(a.all) == 1 {
		return a.all
	}
	bound := strings.Contains(r.ID, ".") // an id from an earlier hop has a dot before its binding
	o := recordOrigin{file: r.Origin.File, topic: r.Origin.Topic}
	o.direct = !bound && (o.topic != "" || r.Origin.Host == a.host)
	if a.bySystem {
		o.system = r.System
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	inputs, known := a.known[o]
	if !known {
		if len(a.known) >= 4096 {
			clear(a.known)
		}
		inputs = a.attribute(o)
		// The key is cloned, or the cache would keep the record's whole text alive.
		a.known[recordOrigin{strings.Clone(o.system), strings.Clone(o.file), strings.Clone(o.topic), o.direct}] = inputs
	}
	return inputs
}

// inputsOfRow is inputsOf for a stored record.
func (a *attribution) inputsOfRow(row layout.Row) []int {
	found := gjson.GetManyBytes(row.JSON, "id", "system", "origin.host", "origin.file", "origin.topic")
	origin := record.Origin{Host: found[2].Str, File: found[3].Str, Topic: found[4].Str}
	return a.inputsOf(&record.Record{ID: found[0].Str, System: found[1].Str, Origin: origin})
}

func (a *attribution) attribute(o recordOrigin) []int {
	var found []int
	if o.topic != "" {
		found = a.where(func(in sinkInput) bool { return in.topics != nil && kafkaio.ReadsTopic(*in.topics, o.topic) })
	} else {
		found = a.patternsOf(o.file)
	}
	if len(found) > 0 && o.direct {
		return found
	}
	if len(found) == 0 && o.topic == "" && o.direct { // a file that rotation has given a name which fits no pattern
		found = a.where(func(in sinkInput) bool { return in.files != nil })
	}
	found = append(found, a.where(func(in sinkInput) bool { return in.relays && (in.system == "" || in.system == o.system) })...)
	if len(found) == 0 {
		return a.all
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// patternsOf returns the inputs whose patterns select a file. If there are none, it tries the names that the file may
// have had before a rotation added a suffix.
func (a *attribution) patternsOf(file string) []int {
	const maxSuffixes = 8
	for range maxSuffixes {
		found := a.where(func(in sinkInput) bool { return in.files != nil && in.files.PatternOf(file) != "" })
		cut := strings.LastIndexAny(file, "/.-_")
		if len(found) > 0 || cut < 0 || file[cut] == '/' {
			return found
		}
		file = file[:cut]
	}
	return nil
}

func (a *attribution) where(holds func(sinkInput) bool) (places []int) {
	for i, in := range a.inputs {
		if holds(in) {
			places = append(places, i)
		}
	}
	return places
}
