package codec

import (
	"errors"
	"testing"

	"google.golang.org/protobuf/types/known/structpb"
)

func TestAMessageThatSharesItsPartsEndsTheWalk(t *testing.T) {
	m := structpb.NewNullValue()
	for range 200 {
		m = structpb.NewListValue(&structpb.ListValue{Values: []*structpb.Value{m, m}})
	}
	w := messageWalk{messages: maxMessages - 10_000} // the whole way is slow under the race detector
	if w.visit(m.ProtoReflect(), 0) || !errors.Is(w.err, ErrTooLarge) || w.messages != maxMessages+1 {
		t.Errorf("the walk ended after %d messages with %v", w.messages, w.err)
	}
}
