package endpoint

import (
	"fmt"
	"slices"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/topo/topo/internal/rpc/pki"
)

// declared returns every method of Topo's protos, by the name that gRPC gives it.
func declared() map[string]protoreflect.MethodDescriptor {
	methods := map[string]protoreflect.MethodDescriptor{}
	protoregistry.GlobalFiles.RangeFilesByPackage("topo.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for j := range service.Methods().Len() {
				method := service.Methods().Get(j)
				methods[fmt.Sprintf("/%s/%s", service.FullName(), method.Name())] = method
			}
		}
		return true
	})
	return methods
}

func TestEveryMethodHasARule(t *testing.T) {
	methods := declared()
	ruled := map[string]bool{"/topo.v1.WorkerControl/Attach": true, "/topo.v1.Inspected/Attend": true} // by a ticket
	for server, rules := range access {
		for method := range rules {
			ruled[method] = true
			if methods[method] == nil && server != pki.Worker { // the data plane's messages are not protobuf
				t.Errorf("there is a rule for %s, but no such method", method)
			}
		}
	}
	for method := range methods {
		if !ruled[method] {
			t.Errorf("nobody may call %s: give it a rule in access.go", method)
		}
	}
}

func TestReadersGetOnlyWhatCanBeWithheld(t *testing.T) {
	for name, method := range declared() {
		if !slices.Contains(access[pki.Nimbus][name], pki.Reader) {
			continue
		}
		options, _ := method.Options().(*descriptorpb.MethodOptions)
		if method.IsStreamingServer() || options.GetIdempotencyLevel() != descriptorpb.MethodOptions_NO_SIDE_EFFECTS {
			t.Errorf("readers may call %s, which streams or is not declared free of side effects", name)
		}
	}
}
