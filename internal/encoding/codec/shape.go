package codec

import (
	"fmt"
	"strings"
)

// Shape describes the layout on the wire. Codecs with the same shape can read each other's output.
//
// The shape looks like a Go type without the names of types. Field names stay, since swapping two fields of one type
// changes what the bytes mean. A named composite type is labelled "#n=" where it first occurs and is "#n" after that,
// which keeps recursive types finite.
func (c *Codec[T]) Shape() string {
	s := shaper{labels: map[*Type]int{}}
	s.write(c.typ)
	return s.String()
}

type shaper struct {
	strings.Builder
	labels map[*Type]int
}

func (s *shaper) write(t *Type) {
	if n, ok := s.labels[t]; ok {
		fmt.Fprintf(s, "#%d", n)
		return
	}
	if t.Go.Name() != "" && (t.Elem != nil || t.Kind == Struct) {
		s.labels[t] = len(s.labels) + 1
		fmt.Fprintf(s, "#%d=", s.labels[t])
	}
	switch t.Kind {
	case Bool, String:
		s.WriteString(t.Go.Kind().String())
	case Number:
		fmt.Fprintf(s, "%s%d", strings.TrimRight(t.Go.Kind().String(), "0123456789"), t.Go.Bits())
	case Proto:
		fmt.Fprintf(s, "proto(%s)", t.message.FullName())
	case Binary:
		fmt.Fprintf(s, "binary(%s)", t.Go)
	case Array:
		fmt.Fprintf(s, "[%d]", t.Go.Len())
	case Map:
		s.WriteString("map[")
		s.write(t.Key)
		s.WriteString("]")
	case Struct:
		s.WriteString("{")
		for i, f := range t.Fields {
			if i > 0 {
				s.WriteString("; ")
			}
			s.WriteString(f.Name + " ")
			s.write(f.Type)
		}
		s.WriteString("}")
	default:
		s.WriteString(map[Kind]string{Bytes: "bytes", Time: "time", Slice: "[]", Pointer: "*"}[t.Kind])
	}
	if t.Elem != nil {
		s.write(t.Elem)
	}
}
