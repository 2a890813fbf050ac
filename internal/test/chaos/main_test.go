//go:build services && linux

package chaos

import (
	"fmt"
	"log"
	"os"
	"testing"
	"time"

	"github.com/topo/topo/internal/test/chaos/lab"
	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/testserver"
)

// bin holds the programs under test.
var bin string

func TestMain(m *testing.M) {
	if err := lab.Confine(); err != nil {
		log.Fatal(err)
	}
	var err error
	if bin, err = os.MkdirTemp("", "topo-chaos-bin"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(bin)
	if err := build(bin, "../../../cmd/topo", "./testdata/ledger", "./testdata/counts", "./testdata/reader"); err != nil {
		log.Panic(err)
	}
	m.Run()
}

// build leaves out the symbols, so that there is less to link, upload and hash.
func build(dir string, args ...string) error {
	return testserver.Build(dir, append([]string{"-ldflags=-s"}, args...)...)
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// logTimed logs with the time of day, by which the processes' logs can be searched.
func logTimed(tb testing.TB, format string, args ...any) {
	tb.Helper()
	tb.Log(time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

// patience is how long the cluster may take over any one thing before it counts as stuck. The benchmark, and not
// this, says how quick it is.
const patience = 3 * time.Minute

// await waits until probe returns nil.
var await = poll.Limit(patience).Await
