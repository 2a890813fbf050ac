package kafka

import (
	"fmt"
	"testing"
	"time"

	"github.com/topo/topo/spout/kafka/internal/franzconfig"
)

func TestReplySizeFollowsTheCompression(t *testing.T) {
	s := newReplySize(Config{})
	for _, step := range []struct{ received, unpacked, least, most int }{
		{1000, 1000, firstReplyBytes, firstReplyBytes}, // too little to go by
		{1 << 20, 3 << 20, maxReplyBytes, maxReplyBytes},
		{100 << 10, 500 << 20, minReplyBytes, 2000},
	} {
		s.properties()
		s.observe(fmt.Sprintf(`{"topics":{"t":{"rxmsgs":1e9}},"rx_bytes":%d,"rxmsg_bytes":%d,"rxmsgs":1}`, step.received, step.unpacked))
		if s.bytes < step.least || s.bytes > step.most {
			t.Errorf("after %+v the size is %d", step, s.bytes)
		}
	}
}

func TestFetchSizeFollowsTheLink(t *testing.T) {
	var size fetchSize
	for _, link := range []struct{ bytesASecond, brokers, want int32 }{
		{1 << 30, 1, sharedFetchBytes}, {1 << 30, 4, sharedFetchBytes / 4}, {50 << 10, 1, 64 << 10}, {1 << 30, 100, baseFetchBytes},
	} {
		var got int32
		for range 20 {
			got, _ = size.next(franzconfig.Settings{MaxReceiveBytes: 1e8}, int(link.brokers), 1)
			size.observe(int(got), time.Duration(got)*time.Second/time.Duration(link.bytesASecond))
		}
		if got != link.want {
			t.Errorf("on %+v the size is %d", link, got)
		}
	}
}
