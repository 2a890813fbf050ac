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

    # Imports run one way: examples, cmd → logs → spout, bolt → topology → internal → proto.
    # Tests, and the packages that exist only for tests, may import upward.
    depguard:
      rules:
        proto:
          files: ["${base-path}/proto/**", "!$test"]
          deny:
            - {pkg: github.com/topo/topo, desc: proto is the lowest layer}

        internal:
          list-mode: lax
          files:
            - ${base-path}/internal/**
            - "!$test"
            - "!${base-path}/internal/{e2e,bench,rig,testserver,sinktest}/**"
          deny:
            - {pkg: github.com/topo/topo, desc: internal packages import only each other and proto}
          allow:
            - github.com/topo/topo/internal
            - github.com/topo/topo/proto

        topology:
          list-mode: lax
          files: ["${base-path}/topology/**", "!$test"]
          deny:
            - {pkg: github.com/topo/topo, desc: topology imports only internal and proto}
            - {pkg: go.etcd.io, desc: "a worker talks to its supervisor, never to etcd"}
            - {pkg: github.com/tsuna/gohbase, desc: clients belong in connectors}
            - {pkg: github.com/elastic, desc: clients belong in connectors}
          allow:
            - github.com/topo/topo/topology
            - github.com/topo/topo/internal
            - github.com/topo/topo/proto

        connectors:
          list-mode: lax
          files: ["${base-path}/{spout,bolt}/**", "!$test"]
          deny:
            - {pkg: github.com/topo/topo, desc: spouts and bolts import only topology and what is below it}
          allow:
            - github.com/topo/topo/spout
            - github.com/topo/topo/bolt
            - github.com/topo/topo/topology
            - github.com/topo/topo/internal

        logs:
          list-mode: lax
          files: ["${base-path}/logs/**", "!$test"]
          deny:
            - {pkg: github.com/topo/topo, desc: logs is built on the public library alone}
          allow:
            - github.com/topo/topo/logs
            - github.com/topo/topo/spout
            - github.com/topo/topo/bolt
            - github.com/topo/topo/topology

        cluster:
          list-mode: lax
          files: ["${base-path}/{nimbus,supervisor}/**", "!$test"]
          deny:
            - {pkg: github.com/topo/topo, desc: the control plane sees graphs only as protobuf}
          allow:
            - github.com/topo/topo/nimbus
            - github.com/topo/topo/supervisor
            - github.com/topo/topo/internal
            - github.com/topo/topo/proto

        cgo:
          files:
            - $all
            - "!$test"
            - "!${base-path}/{spout,bolt}/kafka/**"
            - "!${base-path}/internal/kafkaconf/**"
            - "!${base-path}/internal/{e2e,bench,rig,testserver,sinktest}/**"
          deny:
            - {pkg: github.com/confluentinc, desc: only the Kafka packages need cgo}

        franz:
          files:
            - $all
            - "!$test"
            - "!${base-path}/spout/kafka/**"
            - "!${base-path}/internal/{e2e,bench,rig,testserver,sinktest}/**"
          deny:
            - {pkg: github.com/twmb/franz-go, desc: "it only fetches for the Kafka spout; librdkafka has every other job"}

        test-only:
          files:
            - $all
            - "!$test"
            - "!${base-path}/internal/{e2e,bench,rig,testserver,sinktest}/**"
          deny:
            - {pkg: github.com/topo/topo/internal/testkit/testserver, desc: it is for tests}
