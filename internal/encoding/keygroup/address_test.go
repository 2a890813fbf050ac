package keygroup_test

import (
	"net/netip"
	"testing"

	"github.com/cespare/xxhash/v2"
)

func TestTheHashOfAnAddressIsAsDocumented(t *testing.T) {
	const (
		v4   = "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\xff\xff\xc0\x00\x02\x01"
		v6   = "\xfe\x80\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01"
		rest = "\x00\x00\x00\x00\x00\x00\x00" // of an integer below 256
		zero = "\x00" + rest
	)
	type client struct {
		netip.Addr
		Name string
	}
	ip := netip.MustParseAddr("192.0.2.1")
	for encoding, got := range map[string]uint64{
		zero + zero + zero + zero + zero:                   hash(t, netip.Addr{}),
		v4 + "\x20" + rest + zero + zero:                   hash(t, ip),
		v4 + "\x80" + rest + zero + zero:                   hash(t, netip.AddrFrom16(ip.As16())),
		v4 + "\x20" + rest + "\x50" + rest + zero:          hash(t, netip.AddrPortFrom(ip, 80)),
		v4 + "\x20" + rest + "\x18" + rest + zero:          hash(t, netip.PrefixFrom(ip, 24)),
		v4 + "\x20" + rest + zero + zero + "ann":           hash(t, client{ip, "ann"}),
		v6 + "\x80" + rest + zero + "\x04" + rest + "eth0": hash(t, [1]netip.Addr{netip.MustParseAddr("fe80::1%eth0")}),
	} {
		if want := xxhash.Sum64String(encoding); got != want {
			t.Errorf("got %#x, want %#x, the hash of %q", got, want, encoding)
		}
	}
	if n := allocations(t, ip); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
