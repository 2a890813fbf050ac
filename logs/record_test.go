package logs

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/topo/topo/logs/internal/record"
)

func TestTheInternalRecordHasTheSameLayout(t *testing.T) {
	var compare func(path string, a, b reflect.Type)
	compare = func(path string, a, b reflect.Type) {
		switch {
		case a == b:
		case a.Kind() == reflect.Slice && b.Kind() == reflect.Slice:
			compare(path+"[]", a.Elem(), b.Elem())
		case a.Kind() == reflect.Struct && b.Kind() == reflect.Struct && a.NumField() == b.NumField():
			for i := range a.NumField() {
				x, y := a.Field(i), b.Field(i)
				if x.Name != y.Name || x.Offset != y.Offset {
					t.Errorf("field %d of %s is %s at %d, and internally %s at %d", i, path, x.Name, x.Offset, y.Name, y.Offset)
				}
				compare(path+"."+x.Name, x.Type, y.Type)
			}
		default:
			t.Errorf("%s is a %v, which differs from %v", path, a, b)
		}
	}
	compare("Record", reflect.TypeFor[Record](), reflect.TypeFor[record.Record]())
}

func TestWithFieldLeavesTheOriginalAlone(t *testing.T) {
	for _, n := range []int{2, 100} {
		r := Record{Fields: make([]Field, 0, 200)}
		for i := range n {
			r.Fields = append(r.Fields, Field{Name: fmt.Sprint(i), Value: "old"})
		}
		changed := r.WithField("1", "new")
		if r.Fields[1].Value != "old" || changed.Fields[1].Value != "new" || len(changed.Fields) != n {
			t.Errorf("%v became %v", r.Fields, changed.Fields)
		}
	}
}
