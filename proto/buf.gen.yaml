version: v2
plugins:
  - {local: protoc-gen-go, out: .., opt: module=github.com/topo/topo}
  - {local: protoc-gen-go-grpc, out: .., opt: module=github.com/topo/topo}
