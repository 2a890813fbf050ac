package logs

import (
	"cmp"
	"context"
	"regexp"
	"time"

	"github.com/topo/topo/bolt/elastic"
	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/logtime"
	"github.com/topo/topo/logs/internal/search"
)

// elasticOutput is a sink's `elasticsearch`.
type elasticOutput struct {
	urls                               []conf.Text
	username, password, apiKey, caFile conf.Text
	gzip                               bool
	flush, timeout                     time.Duration

	index, alias conf.Text
	spec         search.Spec // but for its Naming, which may have variables
	systems      systemList
}

func readElasticOutput(m *conf.Map, systems systemList) output {
	out := &elasticOutput{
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
		systems:  systems.orOwn(m),
		spec: search.Spec{
			Roll:       search.Roll(m.Get("roll").Choice("quarter", "quarter", "month", "day", "all")),
			Zone:       conf.Convert(m.Get("zone"), time.UTC, logtime.Zone),
			MaxSystems: m.Get("max_systems").Int(256, 1, 100_000),
			Catchall:   otherSystem,
			Settings:   m.Get("settings").Object(),
			Mappings:   m.Get("mappings").Object(),
		},
	}
	for _, v := range m.Get("composed_of").List() {
		out.spec.ComposedOf = append(out.spec.ComposedOf, v.String(""))
	}
	out.spec.CloseAfter = readAge(m.Get("close_after"), out.spec.Roll, time.Hour)
	out.spec.DeleteAfter = readAge(m.Get("delete_after"), out.spec.Roll, 24*time.Hour)
	m.Get("mappings").Check(search.CheckMappings(out.spec.Mappings))
	switch spec := &out.spec; {
	case spec.Roll == search.All && spec.CloseAfter > 0:
		m.Get("roll").Failf("with all, no index is ever finished: roll by quarter, month or day, or leave out close_after")
	case spec.DeleteAfter > 0 && spec.DeleteAfter <= spec.CloseAfter:
		m.Get("delete_after").Failf("must be longer than close_after, or indices are deleted before they are closed")
	}
	m.Close()
	conf.Validate(m, out.naming) // apart, since a password's variable puts off the check of what stands with it
	conf.Validate(m, out.connection)
	return out
}

func (out *elasticOutput) ages() bool { return out.spec.CloseAfter > 0 || out.spec.DeleteAfter > 0 }

var inMinutes = regexp.MustCompile(`^(\d+) *m$`)

// readAge reads close_after or delete_after, and refuses what can only be a slip of the unit. For quarters and months,
// that is any age under the given one.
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

func (out *elasticOutput) naming(env *conf.Env) (search.Naming, error) {
	naming, err := search.ParseNaming(env.Expand(out.index), env.Expand(out.alias))
	if err != nil {
		return naming, out.index.Errorf("%v", err)
	}
	return naming, nil
}

func (out *elasticOutput) connection(env *conf.Env) (elastic.Config, error) {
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

// elasticSettings is an elasticOutput with its variables expanded.
type elasticSettings struct {
	elastic.Config
	spec search.Spec
}

func (out *elasticOutput) settings(env *conf.Env) (s elasticSettings, err error) {
	var badName error
	s.spec = out.spec
	s.spec.Naming, badName = out.naming(env)
	s.Config, err = out.connection(env)
	return s, cmp.Or(badName, err)
}

func (out *elasticOutput) check(ctx context.Context) error {
	s, err := conf.Resolve(out.settings)
	if err != nil {
		return err
	}
	if err := elastic.Check(ctx, s.Config); err != nil {
		return err
	}
	return out.withStore(func(store *search.Store) error { return store.Check(ctx) })
}

func (out *elasticOutput) open(context.Context) (archive, error) { return out.connect() }

func (out *elasticOutput) connect() (*elasticArchive, error) {
	s, err := conf.Resolve(out.settings)
	if err != nil {
		return nil, err
	}
	client, err := elastic.Open(s.Config, nil)
	if err != nil {
		return nil, err
	}
	return &elasticArchive{s.spec.On(client), client}, nil
}

func (out *elasticOutput) withStore(use func(*search.Store) error) error {
	a, err := out.connect()
	if err != nil {
		return err
	}
	defer a.Close()
	return use(a.store)
}
