package recovery

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/encoding/stored"
)

// Declaration is everything about a program that decides whether it is compatible with a checkpoint. Its JSON form is
// part of the program's graph, so that a running worker can check a revision that has not started.
type Declaration struct {
	// Store is empty unless the program names one.
	Store  string          `json:"store,omitempty"`
	Spouts []string        `json:"spouts"`
	Bolts  []string        `json:"bolts"`
	States []declaredState `json:"states,omitempty"`
	// Forget is sent separately, because a rollback can add to it.
	Forget []string `json:"-"`
}

type declaredState struct {
	Bolt  string         `json:"bolt"`
	Name  string         `json:"name"`
	Shape string         `json:"shape"`
	Key   *stored.Schema `json:"key"`
	Value *stored.Schema `json:"value"`
}

// Declare returns the Declaration of a program. It refuses a conversion that applies to no state.
func Declare(cfg Config, components []*engine.Component) (*Declaration, error) {
	d := &Declaration{Store: cfg.Store, Forget: cfg.Forget}
	for _, c := range components {
		switch {
		case !c.IsSpout():
			d.Bolts = append(d.Bolts, c.Name)
		case !c.Replays:
			d.Spouts = append(d.Spouts, c.Name)
		}
		for _, spec := range c.States {
			key, keyErr := stored.SchemaOf(spec.Key, nil)
			value, valueErr := stored.SchemaOf(spec.Value, cfg.Conversions)
			if err := errors.Join(keyErr, valueErr); err != nil {
				return nil, fmt.Errorf("state %q of %s: %w", spec.Name, c.Name, err)
			}
			d.States = append(d.States, declaredState{c.Name, spec.Name, spec.Shape(), key, value})
		}
	}
	for _, c := range cfg.Conversions {
		if !slices.ContainsFunc(d.States, func(s declaredState) bool { return s.Value.Has(c.Result()) }) {
			return nil, fmt.Errorf("topology.Convert makes a %s, which no state's values hold: "+
				"return the type that the state has now, or leave the conversion out", c.Result())
		}
	}
	return d, nil
}

// ParseDeclaration reads another program's declaration.
func ParseDeclaration(data []byte, forget []string) (*Declaration, error) {
	d := &Declaration{Forget: forget}
	err := json.Unmarshal(data, d)
	if err == nil && slices.ContainsFunc(d.States, func(s declaredState) bool { return s.Key == nil || s.Value == nil }) {
		err = errors.New("a state has no type")
	}
	if err != nil {
		return nil, fmt.Errorf("the program's description of its state cannot be read: %w", err)
	}
	return d, nil
}

// state returns the declaration of a state, or nil if the program has no such state.
func (d *Declaration) state(p stateRef) *declaredState {
	i := slices.IndexFunc(d.States, func(s declaredState) bool { return s.Bolt == p.component && s.Name == p.state })
	if i < 0 {
		return nil
	}
	return &d.States[i]
}

// The roots of the paths in checkpoint.Shard.Marshalled.
const rootKey, rootValue = "key", "value"

// types is what checkpoints record of a state's types.
type types struct {
	fingerprint string
	marshalled  map[string]string
}

func (d *Declaration) types() map[stateRef]types {
	all := map[stateRef]types{}
	for _, s := range d.States {
		t := types{s.fingerprint(), s.Value.Marshalled(rootValue)}
		maps.Copy(t.marshalled, s.Key.Marshalled(rootKey))
		if len(t.marshalled) == 0 { // equal to a decoded record, for the leader's comparison
			t.marshalled = nil
		}
		all[stateRef{s.Bolt, s.Name}] = t
	}
	return all
}

func (s *declaredState) fingerprint() string { return s.Key.Fingerprint() + s.Value.Fingerprint() }
