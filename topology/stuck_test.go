package topology_test

import (
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/internal/base/opaque"
	"github.com/topo/topo/internal/base/option"
	"github.com/topo/topo/topology"
)

func TestAStuckCallIsNamedWithItsInputUnlessThatMayBeSecret(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		resume := make(chan struct{})
		block := func(_ call, v int, _ ints) error {
			if v == 617 {
				<-resume
			}
			return nil
		}
		f.bolt("open", f.spout("source", &source{n: 700}).Shuffle(), block)
		local := opaque.New[topology.Option](option.Private{LocalDeadLetters: true})
		f.bolt("secret", f.spout("secrets", &source{n: 700}).Shuffle(), block, local)
		f.start()
		time.Sleep(time.Minute)
		wantText(t, f.problems("open"), "the call for the input 617 has not returned")
		if first, _, _ := strings.Cut(f.problems("secret"), "\n"); !strings.Contains(first, "one call of") {
			t.Errorf("got the problem %q", first)
		}
		close(resume)
		f.finish()
	})
}
