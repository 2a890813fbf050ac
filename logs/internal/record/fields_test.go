package record

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestFieldsOfOneNameAreMerged(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for n := range 300 {
		var fields, want []Field
		for i := range n {
			f := Field{Name: strings.TrimLeft(fmt.Sprint(random.IntN(n), "_id"[:n%4]), "0"), Value: fmt.Sprint(i)}
			fields = append(fields, f)
			if at := slices.IndexFunc(want, func(w Field) bool { return w.Name == f.Name }); at >= 0 {
				want[at] = f
			} else {
				want = append(want, f)
			}
		}
		if got := Distinct(fields); !slices.Equal(got, want) {
			t.Fatalf("got  %v\nwant %v", got, want)
		}
	}
}
