package endpoint

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/topo/topo/internal/rpc/pki"
)

// withheld is what a reader sees in place of a private text.
const withheld = "(shown to admins only)"

// private names the fields that a reader may not see: text from the topology's own code, since an error or a printed
// line may quote a tuple, and the topology's arguments and environment.
//
// Fields match by name in any message, so that the error or output of a new message is private by default.
var private = map[protoreflect.Name]bool{
	"error": true, "last_error": true, "output": true, "detail": true, "problem": true, "fault": true,
	"args": true, "env": true,
}

// WithholdFromReaders is an interceptor that removes the private fields, at any depth, from every reply to a reader, so
// that no handler has to remember to. Readers may call no streaming method.
func WithholdFromReaders(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	reply, err := handle(ctx, req)
	if err != nil || Caller(ctx).Role != pki.Reader {
		return reply, err
	}
	public := proto.Clone(reply.(proto.Message)) // a reply may share messages with the cluster's snapshot
	return public, protorange.Range(public.ProtoReflect(), func(at protopath.Values) error {
		m, ok := at.Index(-1).Value.Interface().(protoreflect.Message)
		if !ok {
			return nil
		}
		for field := range m.Range {
			switch {
			case field.FullName() == "topo.v1.Finding.advice": // a reader cannot run the commands that the advice names
				m.Set(field, protoreflect.ValueOfString("For an admin: "+m.Get(field).String()))
			case !private[field.Name()], field.FullName() == "topo.v1.Host.problem": // the supervisor writes that text
			case field.Kind() == protoreflect.StringKind && !field.IsList():
				m.Set(field, protoreflect.ValueOfString(withheld))
			default:
				m.Clear(field)
			}
		}
		return nil
	})
}
