package keygroup

import (
	"encoding/binary"
	"net/netip"
	"reflect"
	"unsafe"

	"github.com/cespare/xxhash/v2"
)

// addressType tells apart the types of package netip. They hold a pointer, so they are hashed by what their methods
// return, which also does not change with their private layout.
type addressType uint8

const (
	noAddress addressType = iota
	addr
	addrPort
	prefix
)

var addressTypes = [...]reflect.Type{
	addr: reflect.TypeFor[netip.Addr](), addrPort: reflect.TypeFor[netip.AddrPort](), prefix: reflect.TypeFor[netip.Prefix](),
}

func addressTypeOf(t reflect.Type) addressType {
	for a := addr; a <= prefix; a++ {
		if t.Kind() == reflect.Struct && t.ConvertibleTo(addressTypes[a]) {
			return a
		}
	}
	return noAddress
}

// AddressName returns the name of the type of package netip that t is, or is defined as. For other types it is empty.
func AddressName(t reflect.Type) string {
	if a := addressTypeOf(t); a != noAddress {
		return addressTypes[a].String()
	}
	return ""
}

// write adds the value at p to a hash.
func (a addressType) write(d *xxhash.Digest, p unsafe.Pointer) {
	var ip netip.Addr
	var number int // the port, or the length of the prefix
	switch a {
	case addrPort:
		ip, number = (*netip.AddrPort)(p).Addr(), int((*netip.AddrPort)(p).Port())
	case prefix:
		ip, number = (*netip.Prefix)(p).Addr(), (*netip.Prefix)(p).Bits()
	default:
		ip = *(*netip.Addr)(p)
	}
	var buf [40]byte
	*(*[16]byte)(buf[:]) = ip.As16()
	binary.LittleEndian.PutUint64(buf[16:], uint64(ip.BitLen()))
	binary.LittleEndian.PutUint64(buf[24:], uint64(number))
	binary.LittleEndian.PutUint64(buf[32:], uint64(len(ip.Zone())))
	_, _ = d.Write(buf[:]) // a Digest never fails
	_, _ = d.WriteString(ip.Zone())
}
