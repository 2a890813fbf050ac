package elastic

import (
	"slices"
	"testing"
)

const usualReply = `{"items":[{"index":{"status":201}},{"index":{"status":200}},{"index":{"status":201}}]}`

// checkAllStored holds the short cut to the decoder, which must find the same in any reply that the short cut accepts.
func checkAllStored(t *testing.T, reply []byte, n int) {
	if !allStored(reply, n) {
		return
	}
	var b bulk
	b.reply.Write(reply)
	if items, err := b.decode(n); err != nil || slices.ContainsFunc(items, func(it item) bool {
		return it.Index.Status/100 != 2 || it.Index.Error != nil
	}) {
		t.Fatalf("%s passes for %d stored documents: %v", reply, n, err)
	}
}

func TestOnlyAReplyOfSuccessesIsNotDecoded(t *testing.T) {
	for n := range 6 {
		if allStored([]byte(usualReply), n) != (n == 3) {
			t.Errorf("three results for %d documents: got %v", n, n != 3)
		}
	}
	for at := range len(usualReply) {
		for c := range 256 {
			reply := []byte(usualReply)
			reply[at] = byte(c)
			checkAllStored(t, reply, 3)
		}
	}
}

func FuzzAllStored(f *testing.F) {
	f.Add([]byte(usualReply), uint8(3))
	f.Fuzz(func(t *testing.T, reply []byte, n uint8) { checkAllStored(t, reply, int(n)) })
}
