package stored

import (
	"bytes"
	"strings"
	"testing"
	"time"
)

func TestRowsHaveTheBytesThatMarshalGives(t *testing.T) {
	type inner struct {
		At   time.Time
		Tags map[string]bool
	}
	type value struct {
		N     int
		Big   int64
		Small uint8
		Text  string
		Inner inner
		Next  *inner
	}
	key, v := "k\xff", value{-1, 1 << 40, 200, "日志", inner{time.Unix(5, 0).UTC(), map[string]bool{"a": true}}, nil}
	rows, err := RowsOf[string, value]()
	if err != nil {
		t.Fatal(err)
	}
	got, err := rows.Append(nil, &key, &v, 7)
	wantKey, _ := Marshal(key)
	wantValue, _ := Marshal(v)
	if want := append(append(wantKey[1:], wantValue[1:]...), 7); err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %x and %v, want %x", got, err, want)
	}
}

func TestACyclicRowIsRefused(t *testing.T) {
	type node struct{ Next *node }
	key, v := 1, node{}
	v.Next = &v
	rows, err := RowsOf[int, node]()
	if err == nil {
		_, err = rows.Append(nil, &key, &v, 0)
	}
	if err == nil || !strings.Contains(err.Error(), "cyclic") {
		t.Errorf("got %v", err)
	}
}
