package cli

import "testing"

func FuzzStormOffsets(f *testing.F) {
	f.Add([]byte("[zk: 0] get /a/partition_0\n" + `{"topic":"orders","partition":0,"offset":1500}` + "\n{\"offset\":"))
	f.Add([]byte(`[{"topic":"a","partition":1,"offset":2}]`))
	f.Fuzz(func(t *testing.T, text []byte) {
		if offsets, err := parseStormOffsets(text); (err == nil) != (len(offsets) > 0) || err == nil && offsets[0].Topic == "" {
			t.Fatalf("it gave %v and %v", offsets, err)
		}
	})
}
