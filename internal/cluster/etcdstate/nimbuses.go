package etcdstate

import (
	"context"
	"log/slog"
	"slices"

	"github.com/topo/topo/internal/cluster/program"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// RegisterNimbus lists self among the live nimbuses until ctx ends, and lists it again whenever its lease is lost.
func (m *Mirror) RegisterNimbus(ctx context.Context, log *slog.Logger, self *topov1.Leader) error {
	return keepRegistered(ctx, m, log, "register this nimbus", nimbusesDir+self.GetId(), self, nil, func() {})
}

// NimbusAddresses returns the address of every live nimbus, sorted and each once. s may be nil.
func (s *Snapshot) NimbusAddresses() []string {
	if s == nil {
		return nil
	}
	var addresses []string
	if s.Leader.GetAddress() != "" { // it may be elected before it has registered
		addresses = append(addresses, s.Leader.GetAddress())
	}
	for _, n := range s.Nimbuses {
		addresses = append(addresses, n.GetAddress())
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

// Blobs returns the digests of the binaries and files of every program that runs, is about to run, or could be rolled
// back to.
func (s *Snapshot) Blobs() map[string]bool {
	needed := map[string]bool{}
	add := func(p *topov1.Program) {
		for _, digest := range program.Blobs(p) {
			needed[digest] = true
		}
	}
	for name, t := range s.Topologies {
		add(t.GetProgram())
		for _, a := range Epochs(s.Assignment(name)) {
			add(a.GetBlueprint().GetProgram())
		}
	}
	for _, h := range s.Histories {
		for _, r := range h.GetRevisions() {
			add(r.GetProgram())
		}
	}
	return needed
}
