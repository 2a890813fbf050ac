package topology

import (
	"cmp"
	"fmt"
	"log/slog"
	"path/filepath"

	"github.com/topo/topo/internal/dataplane/engine"
)

func init() {
	engine.Rehearse = func(t any, dataDir string, log *slog.Logger) (engine.Rehearsal, error) {
		return t.(*Topology).rehearse(dataDir, log)
	}
}

func (t *Topology) rehearse(dataDir string, log *slog.Logger) (engine.Rehearsal, error) {
	if t.running.Load() != nil {
		return engine.Rehearsal{}, fmt.Errorf("topology %q has already run: declare a new one for each test", t.name)
	}
	t.dataDir, t.checkpoints.Store, t.logger = dataDir, "", cmp.Or(t.logger, log)
	t.endpoint = MetricsEndpoint{} // a goroutine that waits on a socket never settles
	return engine.Rehearsal{Components: t.engineComponents(), Dir: filepath.Join(dataDir, t.name)}, t.check()
}
