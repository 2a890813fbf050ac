version: "2"

run:
  build-tags: [services]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard # errcheck, ineffassign, staticcheck, unused
  disable: [govet] # make vet runs it
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - wastedassign

  exclusions:
    presets: [std-error-handling]

  settings:
    nolintlint:
      require-explanation: true
      require-specific: true

    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
        - name: error-return
        - name: indent-error-flow
        - name: receiver-naming
        - name: time-equal

    # The import rules, which docs/internals/architecture.md draws. Imports run one way:
    # examples, cmd → logs → spout, bolt → topology → internal → proto.
    # Tests, and the packages that exist only for tests, may import upward.
    depguard:
      rules:
        proto:
          files:
            - "${base-path}/proto/**"
            - "!$test"
          deny:
            - {pkg: github.com/topo/topo, desc: "proto is the lowest layer"}

        internal:
          list-mode: lax
          files:
            - "${base-path}/internal/**"
            - "!$test"
            - "!${base-path}/internal/{test,testkit}/**"
          deny:
            - {pkg: github.com/topo/topo, desc: "internal packages import only each other and proto"}
          allow:
            - github.com/topo/topo/internal
            - github.com/topo/topo/proto

        base:
          list-mode: lax
          files:
            - "${base-path}/internal/base/**"
            - "!$test"
          deny:
            - {pkg: github.com/topo/topo, desc: "base knows nothing of the rest of Topo"}
          allow:
            - github.com/topo/topo/internal/base

        encoding-and-storage:
          list-mode: lax
          files:
            - "${base-path}/internal/{encoding,storage}/**"
            - "!$test"
          deny:
            - {pkg: github.com/topo/topo, desc: "encoding and storage stand on base alone"}
          allow:
            - github.com/topo/topo/internal/base
            - github.com/topo/topo/internal/encoding
            - github.com/topo/topo/internal/storage

        dataplane:
          files:
            - "${base-path}/internal/dataplane/**"
            - "!$test"
          deny:
            - {pkg: github.com/topo/topo/internal/cluster, desc: "the data plane outlives the control plane, and knows nothing of it"}
            - {pkg: go.etcd.io, desc: "a worker talks to its supervisor, never to etcd"}

        cluster:
          files:
            - "${base-path}/internal/cluster/**"
            - "${base-path}/{nimbus,supervisor,cmd}/**"
            - "!$test"
          deny:
            - {pkg: github.com/topo/topo/internal/dataplane, desc: "the control plane sees a topology only as protobuf"}

        shared:
          files:
            - "${base-path}/internal/{deadletter,observe,rpc,kafkaconf}/**"
            - "!$test"
          deny:
            - {pkg: github.com/topo/topo/internal/dataplane, desc: "both planes import this package, so it imports neither"}
            - {pkg: github.com/topo/topo/internal/cluster, desc: "both planes import this package, so it imports neither"}

        topology:
          list-mode: lax
          files:
            - "${base-path}/topology/**"
            - "!$test"
          deny:
            - {pkg: github.com/topo/topo, desc: "topology imports only internal and proto"}
            - {pkg: go.etcd.io, desc: "a worker talks to its supervisor, never to etcd"}
            - {pkg: github.com/tsuna/gohbase, desc: "clients belong in connectors"}
            - {pkg: github.com/elastic, desc: "clients belong in connectors"}
          allow:
            - github.com/topo/topo/topology
            - github.com/topo/topo/internal
            - github.com/topo/topo/proto

        connectors:
          list-mode: lax
          files:
            - "${base-path}/{spout,bolt}/**"
            - "!$test"
            - "!${base-path}/{bolt/sinktest,spout/internal/intaketest}/**"
          deny:
            - {pkg: github.com/topo/topo, desc: "spouts and bolts import only topology and what is below it"}
          allow:
            - github.com/topo/topo/spout
            - github.com/topo/topo/bolt
            - github.com/topo/topo/topology
            - github.com/topo/topo/internal

        logs:
          list-mode: lax
          files:
            - "${base-path}/logs/**"
            - "!$test"
          deny:
            - {pkg: github.com/topo/topo, desc: "logs reaches the engine through the public library alone"}
          allow:
            - github.com/topo/topo/logs
            - github.com/topo/topo/spout
            - github.com/topo/topo/bolt
            - github.com/topo/topo/topology
            - github.com/topo/topo/internal/base
            - github.com/topo/topo/internal/cli

        examples:
          files:
            - "${base-path}/examples/**"
            - "!$test"
          deny:
            - {pkg: github.com/topo/topo/internal, desc: "users copy an example into their own module"}

        daemons:
          list-mode: lax
          files:
            - "${base-path}/{nimbus,supervisor}/**"
            - "!$test"
          deny:
            - {pkg: github.com/topo/topo, desc: "the daemons import only internal and proto"}
          allow:
            - github.com/topo/topo/nimbus
            - github.com/topo/topo/supervisor
            - github.com/topo/topo/internal
            - github.com/topo/topo/proto

        cgo:
          files:
            - "$all"
            - "!$test"
            - "!${base-path}/{spout,bolt}/kafka/**"
            - "!${base-path}/internal/kafkaconf/**"
            - "!${base-path}/internal/{test,testkit}/**"
          deny:
            - {pkg: github.com/confluentinc, desc: "only the Kafka packages need cgo"}

        franz:
          files:
            - "$all"
            - "!$test"
            - "!${base-path}/spout/kafka/**"
            - "!${base-path}/internal/{test,testkit}/**"
          deny:
            - {pkg: github.com/twmb/franz-go, desc: "it only fetches for the Kafka spout; librdkafka has every other job"}

        test-only:
          files:
            - "$all"
            - "!$test"
            - "!${base-path}/internal/{test,testkit}/**"
            - "!${base-path}/{bolt/sinktest,spout/internal/intaketest}/**"
          deny:
            - {pkg: github.com/topo/topo/internal/testkit, desc: "it is for tests"}
