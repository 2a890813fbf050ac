package topology

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
)

// optionalMethod is the method of an interface in optional.go. A type whose method has a slightly different signature
// does not implement the interface, so without a check the method would silently never be called.
type optionalMethod struct {
	reflect.Method
	neededBy string // the option that makes the method required, if any
}

// methodOf returns the only method of the interface I.
func methodOf[I any]() optionalMethod { return optionalMethod{Method: reflect.TypeFor[I]().Method(0)} }

var spoutMethods = []optionalMethod{
	methodOf[PartwayReporter](), methodOf[ReplayReporter](), methodOf[CatchUpReporter](), methodOf[PartitionLister](),
	methodOf[PartitionForgetter](), methodOf[Resumer](), methodOf[Closer](),
}

func boltMethods[Out any](c *component) []optionalMethod {
	tick := methodOf[Ticker[Out]]()
	if c.TickEvery != 0 {
		tick.neededBy = "TickEvery"
	}
	return []optionalMethod{tick, methodOf[Idler[Out]](), methodOf[Flusher[Out]](), methodOf[Closer]()}
}

// checkMethods checks the optional methods of a concrete type. For an interface type, checkBuilt does so later, once
// the factory has returned a value.
func checkMethods(t reflect.Type, methods []optionalMethod) error {
	if t.Kind() == reflect.Interface {
		return nil
	}
	var errs []error
	for _, m := range methods {
		found := reflect.Zero(t).MethodByName(m.Name)
		_, onPointer := reflect.PointerTo(t).MethodByName(m.Name)
		switch {
		case found.IsValid() && found.Type() != m.Type:
			errs = append(errs, fmt.Errorf("method %s of %s is a %s, and would never be called: make it a %s",
				m.Name, t, typeName(found.Type()), typeName(m.Type)))
		case !found.IsValid() && onPointer:
			errs = append(errs, fmt.Errorf("method %s has a pointer receiver, and would never be called: "+
				"have the factory return *%s", m.Name, t))
		case !found.IsValid() && m.neededBy != "":
			errs = append(errs, fmt.Errorf("%s needs a method %s on %s: add it, as a %s",
				m.neededBy, m.Name, t, typeName(m.Type)))
		}
	}
	return errors.Join(errs...)
}

// typeName formats a type as a user would write it. Reflection does not know the alias None.
func typeName(t reflect.Type) string {
	return strings.ReplaceAll(t.String(), "struct {}", "topology.None")
}

// checkBuilt checks what a factory has returned.
func checkBuilt(v any, methods []optionalMethod) error {
	if v == nil {
		return Permanent(errors.New("its factory returned nil, and no error"))
	}
	return Permanent(checkMethods(reflect.TypeOf(v), methods))
}
