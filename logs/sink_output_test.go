package logs

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/logs/internal/sink"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

type discardWriter struct{}

func (discardWriter) Write(context.Context, []int) error { return nil }

// The engine finds a bolt's optional methods by its type, so a method that sinkBolt lacked would never be called.
func TestSinkBoltHasEveryMethodOfABatchBolt(t *testing.T) {
	open := func(context.Context, topology.Task) (discardWriter, error) { return discardWriter{}, nil }
	topo := topology.New("test", topology.DataDir(t.TempDir()))
	in := topology.AddSpout(topo, "in", spout.Values(1)).Shuffle()
	topology.AddBolt(topo, "out", in, func(ctx context.Context, task topology.Task) (topology.Bolt[int, topology.None], error) {
		b, err := bolt.Batch(bolt.BatchConfig[int]{}, open)(ctx, task)
		for method := range reflect.TypeOf(b).Methods() {
			if _, ok := reflect.TypeFor[sinkBolt]().MethodByName(method.Name); !ok {
				t.Errorf("sinkBolt lacks %s", method.Name)
			}
		}
		return b, err
	})
	if err := topology.Run(t.Context(), topo); err != nil {
		t.Fatal(err)
	}
}

// An unlistedOutput audits as the comment of sink.Output tells a store that cannot list its records to.
type unlistedOutput struct{ sink.Output }

func (unlistedOutput) Audit(_ context.Context, to *sink.AuditTarget) error {
	to.Unreadable = func(time.Time) bool { return true }
	return nil
}

func TestAuditGoesOnPastASinkThatCannotListItsRecords(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("DIR", dir)
	text := `
sources: [{name: in, files: {paths: "${DIR}/*.log"}}]
sinks: [{name: a, sqlite: {path: "${DIR}/a.db"}}, {name: b, sqlite: {path: "${DIR}/b.db"}}]`
	path := filepath.Join(dir, "logs.yaml")
	if err := errors.Join(os.WriteFile(path, []byte(text), 0o600), os.WriteFile(path+".log", []byte("line\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	cfg, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	topo, source := topology.New("test", topology.DataDir(dir)), cfg.Sources[0]
	parsed := source.Parse(topo, source.Group(source.ReadOnce(topo)))
	for _, s := range cfg.Sinks {
		s.Write(topo, s.Group(parsed))
	}
	if err := topology.Run(t.Context(), topo); err != nil {
		t.Fatal(err)
	}

	cfg.Sinks[0].spec.Output = unlistedOutput{cfg.Sinks[0].spec.Output}
	accounts := map[string]Account{}
	err = cfg.Audit(t.Context(), Audit{Folder: filepath.Join(dir, "test")}, func(a Account) error {
		accounts[a.Sink] = a
		return nil
	})
	if _, incomplete := errors.AsType[*IncompleteAuditError](err); !incomplete || accounts["a"].Unknown != 1 || accounts["b"].Stored != 1 {
		t.Errorf("got %+v, %v", accounts, err)
	}
}
