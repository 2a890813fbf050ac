package logs

import (
	"encoding/json"
	"testing"

	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/spout/kafka"
)

// FuzzIdentityHeaders gives a Kafka source what looks like an earlier hop's record. Whatever it takes from the headers
// and the value must leave a record that can be stored, and found again.
func FuzzIdentityHeaders(f *testing.F) {
	f.Add("a", "shop", `{"host":"h","file":"/f","offset":1}`, "2020-01-01T00:00:00Z", "k", `{"id":"a","fields":{"b":[1]}}`)
	f.Add("\x00", "", `{"topic":"t","partition":1e99,"offset":-1}`, "", "\xff", "text")
	p := newTestParser(f, "format: text")
	f.Fuzz(func(t *testing.T, id, system, origin, stamp, key, value string) {
		m := kafka.Record{Topic: "t", Value: []byte(value)}
		for name, text := range map[string]string{
			idHeader: id, systemHeader: system, originHeader: origin, timeHeader: stamp, keyHeader: key,
			sumHeader: string(appendSum(nil, m.Value)),
		} {
			m.Headers = append(m.Headers, kafka.Header{Key: name, Value: []byte(text)})
		}
		r := recordOfKafka(m)
		adoptIdentity(&r, &m)
		if p.parse(&r) != nil {
			return
		}
		err := r.makeStorable(nil)
		if _, ordered := layout.Order(layout.RowKey(r.Key, r.Time, r.ID)); err != nil || !ordered ||
			!json.Valid(r.appendJSON(nil)) {
			t.Fatalf("%+v cannot be stored: %v", r, err)
		}
	})
}
