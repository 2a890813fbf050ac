package stored_test

import (
	"math/big"
	"net"
	"testing"

	"github.com/topo/topo/internal/encoding/stored"
)

type textOnly struct {
	Parts []*textOnly // described before the unexported field is met
	word  string
}

func (v textOnly) MarshalText() ([]byte, error)     { return []byte(v.word), nil }
func (v *textOnly) UnmarshalText(text []byte) error { v.word = string(text); return nil }
func (v textOnly) Equal(o textOnly) bool            { return v.word == o.word }

type gobOnly map[string]any

func (v gobOnly) GobEncode() ([]byte, error)   { return []byte(v["k"].(string)), nil }
func (v *gobOnly) GobDecode(data []byte) error { *v = gobOnly{"k": string(data)}; return nil }

func TestTextAndGobMethodsServeATypeThatHasNoOtherWay(t *testing.T) {
	type all struct {
		Text  textOnly
		Texts []*textOnly
		Gob   gobOnly
		*big.Int
	}
	v := all{textOnly{word: "a"}, []*textOnly{{word: "b"}, nil}, gobOnly{"k": "c"}, big.NewInt(-7)}
	checkSurvives(t, v)
	const want = `{"Text":"a","Texts":["b",null],"Gob":"c","Int":"-7"}`
	if got, err := stored.JSON(marshal(t, v)); err != nil || string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

func TestTextMethodsDoNotChangeTheStoredFormOfOtherTypes(t *testing.T) {
	checkReads(t, net.IP{192, 0, 2, 1}, []byte{192, 0, 2, 1})
}
