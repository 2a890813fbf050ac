package topology

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
)

// method is one that a spout or a bolt may have. Go ignores a method whose signature is slightly off, so without a
// check it would never be called, and nothing would say so.
type method struct {
	name      string
	signature reflect.Type
	neededBy  string // the option that makes it required, if any
}

var (
	closeMethod  = method{name: "Close", signature: reflect.TypeFor[func() error]()}
	spoutMethods = []method{
		{name: "Partway", signature: reflect.TypeFor[func() bool]()},
		{name: "Replayable", signature: reflect.TypeFor[func() bool]()},
		{name: "CaughtUp", signature: reflect.TypeFor[func(string) bool]()},
		{name: "TaskPartitions", signature: reflect.TypeFor[func() []string]()},
		{name: "GonePartitions", signature: reflect.TypeFor[func() []string]()},
		resumeMethod, closeMethod,
	}
)

func boltMethods[Out any](c *component) []method {
	hook := reflect.TypeFor[func(*Context, Out) error]()
	tick := method{name: "Tick", signature: hook}
	if c.TickEvery != 0 {
		tick.neededBy = "TickEvery"
	}
	return []method{tick, {name: "Idle", signature: hook}, {name: "Flush", signature: hook}, closeMethod}
}

// checkMethods checks a concrete type. What an interface will hold is not known yet, and is left to checkBuilt.
func checkMethods(t reflect.Type, methods []method) error {
	if t.Kind() == reflect.Interface {
		return nil
	}
	var errs []error
	for _, m := range methods {
		found := reflect.Zero(t).MethodByName(m.name)
		_, onPointer := reflect.PointerTo(t).MethodByName(m.name)
		switch {
		case found.IsValid() && found.Type() != m.signature:
			errs = append(errs, fmt.Errorf("method %s of %s is a %s, and would never be called: make it a %s",
				m.name, t, typeName(found.Type()), typeName(m.signature)))
		case !found.IsValid() && onPointer:
			errs = append(errs, fmt.Errorf("method %s has a pointer receiver, and would never be called: "+
				"have the factory return *%s", m.name, t))
		case !found.IsValid() && m.neededBy != "":
			errs = append(errs, fmt.Errorf("%s needs a method %s on %s: add it, as a %s",
				m.neededBy, m.name, t, typeName(m.signature)))
		}
	}
	return errors.Join(errs...)
}

// typeName writes a type as its user would. Reflection does not know the alias None.
func typeName(t reflect.Type) string {
	return strings.ReplaceAll(t.String(), "struct {}", "topology.None")
}

// checkBuilt checks what a factory has returned.
func checkBuilt(v any, methods []method) error {
	if v == nil {
		return Permanent(errors.New("its factory returned nil, and no error"))
	}
	return Permanent(checkMethods(reflect.TypeOf(v), methods))
}
