package etcdstate

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/encoding/stored"
	"github.com/topo/topo/internal/rpc/privatepb"
)

// version is the format version that this build writes, and the highest that it reads.
const version = 1

var errDamaged = errors.New("it is damaged, or not a value of Topo's")

// Encode returns m in the versioned form in which it is stored.
func Encode(m proto.Message) ([]byte, error) {
	value, err := proto.Marshal(m)
	if err != nil {
		return nil, err
	}
	return proto.Marshal(&privatepb.Stored{Version: version, Value: value})
}

// Decode reverses Encode.
func Decode(data []byte, into proto.Message) error {
	var wrapper privatepb.Stored
	if err := proto.Unmarshal(data, &wrapper); err != nil || wrapper.GetVersion() == 0 {
		return errDamaged
	}
	if wrapper.GetVersion() > version {
		return fmt.Errorf("it was %w", stored.Newer(int(wrapper.GetVersion()), version))
	}
	if err := proto.Unmarshal(wrapper.GetValue(), into); err != nil {
		return errDamaged
	}
	return nil
}
