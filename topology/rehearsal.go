package topology

import (
	"cmp"
	"fmt"
	"log/slog"
	"path/filepath"

	"github.com/topo/topo/internal/base/opaque"
	"github.com/topo/topo/internal/dataplane/engine"
)

// testHook is an alias so that the field which Topology embeds has an unexported name.
type testHook = opaque.Field[engine.RehearsalHook]

// rehearse prepares the topology to run under a test. Package topotest reaches it through engine.Rehearse.
func (t *Topology) rehearse(dataDir string, log *slog.Logger) (engine.Rehearsal, error) {
	if t.running.Load() != nil {
		return engine.Rehearsal{}, fmt.Errorf("topology %q has already run: declare a new one for each test", t.name)
	}
	t.dataDir, t.checkpoints.Store, t.logger = dataDir, "", cmp.Or(t.logger, log)
	t.endpoint = MetricsEndpoint{} // a goroutine that waits on a socket never settles
	return engine.Rehearsal{Components: t.engineComponents(), Dir: filepath.Join(dataDir, t.name)}, t.check()
}
