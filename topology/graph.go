package topology

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topo/topo/internal/dataplane/recovery"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Graph returns the topology in the form that nimbus accepts. The error lists every mistake in the declaration.
func (t *Topology) Graph() (*topov1.Graph, error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	declared, _ := recovery.Declare(t.checkpoints, t.engineComponents()) // check has reported any error
	stateSchema, err := json.Marshal(declared)
	if err != nil {
		return nil, err
	}
	g := &topov1.Graph{
		Name: t.name, Fingerprint: t.fingerprint(),
		Workers: uint32(t.workers), DrainTimeout: durationpb.New(t.drainTimeout), Checkpointed: t.checkpointed(),
		StateSchema: stateSchema, Forget: slices.Clone(t.checkpoints.Forget),
	}
	for _, c := range t.components {
		described := &topov1.Component{
			Name: c.Name, Tasks: uint32(c.tasks),
			Placement: proto.CloneOf(c.placement), Resources: proto.CloneOf(c.resources),
			Configuration: proto.CloneOf(c.configuration),
		}
		if c.TickEvery > 0 {
			described.TickEvery = durationpb.New(c.TickEvery)
		}
		for _, s := range c.Streams {
			described.Streams = append(described.Streams, &topov1.Stream{Name: s.Name, Type: s.Type})
		}
		for _, in := range c.Inputs {
			described.Inputs = append(described.Inputs,
				&topov1.Input{Component: in.From.Owner.Name, Stream: in.From.Name, Grouping: in.Grouping})
		}
		g.Components = append(g.Components, described)
	}
	return g, nil
}

// fingerprint hashes everything that two workers must agree on to understand each other's frames.
func (t *Topology) fingerprint() string {
	var text strings.Builder
	for _, c := range t.components {
		fmt.Fprintf(&text, "component %q %t\n", c.Name, c.Replays)
		for _, s := range c.States {
			fmt.Fprintf(&text, "state %q %q\n", s.Name, s.Shape())
		}
		for _, s := range c.Streams {
			fmt.Fprintf(&text, "stream %q %q\n", s.Name, s.Shape)
		}
		for _, in := range c.Inputs {
			fmt.Fprintf(&text, "input %q %q %d\n", in.From.Owner.Name, in.From.Name, in.Grouping)
		}
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(text.String())))
}
