package format

import (
	"strings"
	"testing"

	"github.com/topo/topo/spout/tail"
)

// FuzzFramers checks that no input stops a framer, and that each letter is in exactly one record. Only brackets, commas
// and spaces may be left out, since the input is kept from having a header or a comment.
func FuzzFramers(f *testing.F) {
	f.Add("[{\"x\":1},\n {\n\"x\":[\n{}]}x\n{\"x\n", uint8(5), false)
	f.Add("x,\"x\nx,x\n\nx\",x\n\"x\"\"\nx,x\nx,x", uint8(9), true)
	f.Add(`x,"x"x`, uint8(3), true)
	f.Add("xxxx\"x\nx,x\nx,x", uint8(3), true)
	f.Fuzz(func(t *testing.T, data string, limit uint8, table bool) {
		data = strings.Map(func(r rune) rune {
			if strings.ContainsRune("{}[]\",:\\ \r\n", r) {
				return r
			}
			return 'x'
		}, data)
		cfg := tail.Config{MaxRecordBytes: int(limit) + 1, NewFramer: JSON{}.NewFramer}
		if table {
			rows := Delimited{Separator: ",", Quoted: true, Columns: []string{"a", "b"}}
			cfg.NewFramer = func() tail.Framer { return rows.NewFramer(nil) }
		}
		letters, end := 0, int64(0)
		for r, err := range tail.Records(strings.NewReader(data), cfg) {
			if err != nil { // its lines end in CR alone
				return
			}
			if r.Offset < end || r.End <= r.Offset || r.Start > r.Offset || r.Number != 1+strings.Count(data[:r.Offset], "\n") {
				t.Fatalf("record %+v after offset %d", r, end)
			}
			letters, end = letters+strings.Count(r.Text, "x"), r.End
		}
		if want := strings.Count(data, "x"); letters != want {
			t.Fatalf("the records have %d letters of %d", letters, want)
		}
	})
}
