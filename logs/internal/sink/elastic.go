package sink

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"time"

	"github.com/topo/topo/bolt/elastic"
	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/logtime"
	"github.com/topo/topo/logs/internal/reader"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/retention"
	"github.com/topo/topo/logs/internal/search"
)

// Elastic is a sink's `elasticsearch`.
type Elastic struct {
	sink *Sink

	urls                               []conf.Text
	username, password, apiKey, caFile conf.Text
	gzip                               bool
	flush, timeout                     time.Duration

	index, alias conf.Text
	Spec         search.Spec // without its Naming, which may have variables
	systems      record.Systems
}

func readElasticOutput(sink *Sink, m *conf.Map, systems record.Systems) Output {
	out := &Elastic{
		sink:     sink,
		urls:     m.Need("url").Texts(),
		username: m.Get("username").Text(""),
		password: m.Get("password").Text(""),
		apiKey:   m.Get("api_key").Text(""),
		caFile:   m.Get("ca_file").Text(""),
		gzip:     m.Get("gzip").Bool(false),
		flush:    m.Get("flush").Duration(time.Second, time.Millisecond),
		timeout:  m.Get("timeout").Duration(0, time.Second),
		index:    m.Get("index").Text("log-{system}"),
		alias:    m.Get("alias").Text(""),
		systems:  systems.OrOwn(m),
		Spec: search.Spec{
			Roll:       search.Roll(m.Get("roll").Choice("quarter", "quarter", "month", "day", "all")),
			Zone:       conf.Convert(m.Get("zone"), time.UTC, logtime.Zone),
			MaxSystems: m.Get("max_systems").Int(256, 1, 100_000),
			Catchall:   record.OtherSystem,
			Settings:   m.Get("settings").Object(),
			Mappings:   m.Get("mappings").Object(),
			ComposedOf: m.Get("composed_of").Strings(),
		},
	}
	out.Spec.CloseAfter = readAge(m.Get("close_after"), out.Spec.Roll, time.Hour)
	out.Spec.DeleteAfter = readAge(m.Get("delete_after"), out.Spec.Roll, 24*time.Hour)
	m.Get("mappings").Check(search.CheckMappings(out.Spec.Mappings))
	switch spec := &out.Spec; {
	case spec.Roll == search.All && spec.CloseAfter > 0:
		m.Get("roll").Failf("with all, no index is ever finished: roll by quarter, month or day, or leave out close_after")
	case spec.DeleteAfter > 0 && spec.DeleteAfter <= spec.CloseAfter:
		m.Get("delete_after").Failf("must be longer than close_after, or indices are deleted before they are closed")
	}
	m.Close()
	conf.Validate(m, out.naming) // separately, since a variable in the password would put off this check too
	conf.Validate(m, out.connection)
	return out
}

var inMinutes = regexp.MustCompile(`^(\d+) *m$`)

// readAge reads close_after or delete_after, and refuses an age that can only have the wrong unit. For indices that
// roll by quarter or month, that is any age below shortest.
func readAge(v conf.Value, roll search.Roll, shortest time.Duration) time.Duration {
	age := v.Duration(0, time.Second)
	if age == 0 {
		return 0
	}
	minutes := int64(age / time.Minute)
	switch written := v.String(""); {
	case inMinutes.MatchString(written):
		v.Failf("%s is %d minutes, not months: write months in days, such as %dd", written, minutes, minutes*31)
	case age < shortest && (roll == search.Quarter || roll == search.Month):
		v.Failf("%s is too short for indices that each hold a %s: write the age in days, such as 180d, or roll by day",
			written, roll)
	}
	return age
}

func (out *Elastic) naming(env *conf.Env) (search.Naming, error) {
	naming, err := search.ParseNaming(env.Expand(out.index), env.Expand(out.alias))
	if err != nil {
		return naming, out.index.Errorf("%v", err)
	}
	return naming, nil
}

func (out *Elastic) connection(env *conf.Env) (elastic.Config, error) {
	cfg := elastic.Config{
		URLs:       env.ExpandAll(out.urls),
		Username:   env.Expand(out.username),
		Password:   env.Expand(out.password),
		APIKey:     env.Expand(out.apiKey),
		CAFile:     env.Expand(out.caFile),
		Gzip:       out.gzip,
		FlushAfter: out.flush,
		Timeout:    out.timeout,
	}
	return cfg, cfg.Validate()
}

// elasticSettings is an Elastic with its variables expanded.
type elasticSettings struct {
	elastic.Config
	spec search.Spec
}

func (out *Elastic) settings(env *conf.Env) (s elasticSettings, err error) {
	var badName error
	s.spec = out.Spec
	s.spec.Naming, badName = out.naming(env)
	s.Config, err = out.connection(env)
	return s, cmp.Or(badName, err)
}

// Check implements [Output].
func (out *Elastic) Check(ctx context.Context) error {
	s, err := conf.Resolve(out.settings)
	if err != nil {
		return err
	}
	if err := elastic.Check(ctx, s.Config); err != nil {
		return err
	}
	return out.withStore(func(store *search.Store) error { return store.Check(ctx) })
}

// KeepsOrder implements [Output].
func (*Elastic) KeepsOrder() bool { return false }

// Readable implements [Output].
func (*Elastic) Readable() bool { return true }

func (out *Elastic) destination() []string {
	return append(conf.EachText(out.urls, conf.Text.Expanded), out.index.Expanded())
}

// Open implements [Output].
func (out *Elastic) Open(context.Context) (reader.Reader, error) { return out.connect(nil) }

// connect opens a client. The logger may be nil.
func (out *Elastic) connect(log *slog.Logger) (*reader.Elastic, error) {
	s, err := conf.Resolve(out.settings)
	if err != nil {
		return nil, err
	}
	client, err := elastic.Open(s.Config, log)
	if err != nil {
		return nil, err
	}
	return &reader.Elastic{Store: s.spec.On(client), Closer: client}, nil
}

func (out *Elastic) withStore(use func(*search.Store) error) error {
	a, err := out.connect(nil)
	if err != nil {
		return err
	}
	defer a.Close()
	a.Store.Owner = out.sink.indexOwner("")
	return use(a.Store)
}

// Lifetime returns close_after and delete_after.
func (out *Elastic) Lifetime() retention.Ages { return out.Spec.Ages() }

func (out *Elastic) location() (store, naming string) {
	return expandedSet(out.urls), out.index.Expanded() + " " + string(out.Spec.Roll)
}

// An indexOwner is an owner that can also judge, by a document's origin, whether its sink wrote the document.
type indexOwner struct {
	*owner
	sources authorTests
}

func (s *Sink) indexOwner(deployed string) indexOwner {
	return indexOwner{s.owner(deployed), authorsOf(s.From)}
}

func (o indexOwner) Reads(system, topic, file string) (search.Evidence, []int) {
	verdict := o.sources.of(rowOrigin{system: system, topic: topic, file: file})
	if verdict < perhapsThisSink {
		return search.Foreign, nil
	}
	inputs := o.inputsOf(&record.Record{System: system, Origin: record.Origin{Topic: topic, File: file}})
	if verdict == thisSink {
		return search.Own, inputs
	}
	return search.Possible, inputs
}

// WithStore connects to the server of an elasticsearch sink, and calls use with the sink's indices there.
func (s *Sink) WithStore(use func(*search.Store) error) error {
	out, ok := s.Output.(*Elastic)
	if !ok {
		return fmt.Errorf("the %s sink %q has no indices: only an elasticsearch sink does", s.Kind, s.Name)
	}
	return out.withStore(use)
}
