package sim

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/topo/topo/internal/dataplane/checkpoint"
	"github.com/topo/topo/internal/dataplane/keyed"
	"github.com/topo/topo/internal/encoding/keygroup"
	"github.com/topo/topo/internal/storage/objects"
)

// snapshot is the last checkpoint of a run.
type snapshot struct {
	cluster *cluster
	store   objects.Store
	shards  []checkpoint.Shard
}

func (c *cluster) lastCheckpoint() (snapshot, error) {
	s := snapshot{cluster: c, store: store{bucket: c.bucket}.Below(topologyName, "checkpoints")}
	log, err := checkpoint.Open(context.Background(), s.store, checkpoint.Owner{})
	if err != nil {
		return s, err
	}
	last, err := log.Latest()
	if last != nil {
		s.shards = last.Shards
	}
	return s, err
}

// entries yields the keys and values of a bolt's state.
func entries[V any](s snapshot, bolt string) iter.Seq2[string, V] {
	table := keyed.Declare[string, V](stateName).NewStore(&keyed.Scope{To: keygroup.Count, Now: time.Now().UnixNano()})
	for _, shard := range s.shards {
		for i := 0; shard.Component == bolt && shard.State == stateName && i < len(shard.Parts); i++ {
			run, err := shard.Parts[i].Read(context.Background(), s.store)
			if err == nil {
				err = table.Load(run)
			}
			if err != nil {
				s.cluster.report("damaged checkpoint", "%s: %v", bolt, err)
			}
		}
	}
	return table.(*keyed.Table[string, V]).All()
}

func digestLine(key string, d digest) string { return fmt.Sprint(key, " ", d) }

// lines returns the state of a stage or of a recorder, in the form of the calculation.
func (s snapshot) lines(bolt string) lines {
	all := lines{}
	var kind stageKind
	if st := s.cluster.stage(bolt); st != nil {
		kind = st.kind
	}
	switch kind {
	case kindCount, kindHoldCount:
		for key, d := range entries[digest](s, bolt) {
			all[digestLine(key, d)]++
		}
	case kindList:
		for key, ids := range entries[[]int](s, bolt) {
			all[digestLine(key, digestOf(ids))]++
		}
	case kindSet:
		for key, set := range entries[map[int]int](s, bolt) {
			var ids []int
			for id, times := range set {
				ids = append(ids, slices.Repeat([]int{id}, times)...)
			}
			all[digestLine(key, digestOf(ids))]++
		}
	default:
		for line, times := range entries[int](s, bolt) {
			all[line] = times
		}
	}
	return all
}

// stage returns the stage with a name, or nil.
func (s *scenario) stage(name string) *stage {
	if i := slices.IndexFunc(s.stages, func(st *stage) bool { return st.name == name }); i >= 0 {
		return s.stages[i]
	}
	return nil
}
