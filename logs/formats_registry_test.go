package logs

import (
	"testing"

	"github.com/topo/topo/spout/kafka"
)

func TestASchemaRegistrysHeaderIsSkipped(t *testing.T) {
	const object = `{"key":"7"}`
	p := newTestParser(t, "format: json")
	for _, header := range []string{"\x00\x00\x00\x00\x07", "\x00\x00\x01\x86\xa1", "\x00\x00\x00\n{", "\x00\x00\x00\x00\x00\x00\x00\x01\xff"} {
		r := recordOfKafka(kafka.Record{Value: []byte(header + object)})
		if err := p.parse(&r); err != nil || r.Key != "7" || r.Message != object || len(r.Fields) > 0 || string(r.Raw) != header+object {
			t.Errorf("after %q: %+v, %v", header, r, err)
		}
	}
}
