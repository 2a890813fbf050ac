package stored

// A type that marshals itself is stored as bytes, which a string or another such type would read without complaint. Only
// a record of the type's name can show that it has been replaced.

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// maxPlaces bounds the search of a type, in which the number of paths can grow exponentially.
const maxPlaces = 10_000

// The steps of a path, besides the names of fields.
const (
	stepKey  = "(key)"
	stepElem = "(element)"
)

// steps returns the nodes that a container holds, each under its step.
func (n *Node) steps() []NodeField {
	switch n.Kind {
	case kindMap:
		return []NodeField{{stepKey, n.Key}, {stepElem, n.Elem}}
	case kindSlice, kindArray:
		return []NodeField{{stepElem, n.Elem}}
	}
	return n.Fields
}

func (n *Node) bareName() string { return strings.TrimLeft(n.Name, "*") }

// Marshalled returns the names of the types that marshal themselves, by their paths from root, such as "root.Total".
func (s *Schema) Marshalled(root string) map[string]string {
	found, enclosing, places := map[string]string{}, make([]bool, len(s.Nodes)), 0
	var visit func(node int, path string)
	visit = func(node int, path string) {
		places++
		if enclosing[node] || places > maxPlaces {
			return
		}
		enclosing[node] = true
		switch n := &s.Nodes[node]; n.Kind {
		case kindMarshalled:
			found[path] = n.bareName()
		case kindPointer:
			visit(n.Elem, path)
		default:
			for _, step := range n.steps() {
				visit(step.Type, path+"."+step.Name)
			}
		}
		enclosing[node] = false
	}
	visit(0, root)
	return found
}

// Replaced takes the result of Marshalled for an earlier schema. It describes each place where this schema would read
// the bytes of one type as another type. It ignores the paths from other roots.
func (s *Schema) Replaced(root string, earlier map[string]string) (misfits []string) {
	for _, path := range slices.Sorted(maps.Keys(earlier)) {
		steps := strings.Split(path, ".")
		if steps[0] != root {
			continue
		}
		readers := s.readers(0, steps[1:], map[[2]int]bool{})
		isSame := func(n *Node) bool { return n.Kind == kindMarshalled && n.bareName() == earlier[path] }
		if len(readers) > 0 && !slices.ContainsFunc(readers, isSame) {
			misfits = append(misfits, fmt.Sprintf("its %s was marshalled by %s, and would be read as %s", path, earlier[path], readers[0].Name))
		}
	}
	return misfits
}

// readers returns the nodes that may read the bytes at a path below a node: its own, and those of its conversions.
func (s *Schema) readers(node int, path []string, visited map[[2]int]bool) (found []*Node) {
	n, place := &s.Nodes[node], [2]int{node, len(path)}
	if visited[place] {
		return nil
	}
	visited[place] = true
	switch {
	case n.Kind == kindPointer:
		found = s.readers(n.Elem, path, visited)
	case len(path) > 0:
		for _, step := range n.steps() {
			if step.Name == path[0] {
				found = s.readers(step.Type, path[1:], visited)
			}
		}
	case n.Kind == kindMarshalled || n.Kind == "string" || n.Kind == "bytes": // a Comparison finds any other misfit
		found = []*Node{n}
	}
	for _, from := range n.From {
		found = append(found, s.readers(from, path, visited)...)
	}
	return found
}
