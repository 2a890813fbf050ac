# `make test` and `make demo` need only Go and a C compiler. The real servers also need Java 17 and Maven;
# Elasticsearch 9 needs Java 21 to 25 beside it, which micromamba fetches if it is missing.

.PHONY: help test vet lint test-services service-tests test-long sim model sim-planted chaos fuzz bench bench-topo proto baseline compatible dist services services-stop demo demo-hbase

.DEFAULT_GOAL := help

# No test may ask the metadata service of the machine that it runs on for credentials.
test test-services test-long chaos: export AWS_EC2_METADATA_DISABLED := true

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

# Tools live in the user's cache, so that the module that users import does not depend on them.
CACHE := $(if $(filter Darwin,$(shell uname)),$(HOME)/Library/Caches,$(or $(XDG_CACHE_HOME),$(HOME)/.cache))
TOOLS := $(CACHE)/topo/bin

# $(call install,PACKAGE,VERSION) builds a tool, unless that version of it is there.
install = go version -m "$(TOOLS)/$(notdir $1)" 2>/dev/null | grep -q '^.mod.*[[:space:]]$2[[:space:]]' \
	|| { echo "installing $(notdir $1) $2"; GOBIN="$(TOOLS)" go install $1@$2; }

# Compiling buf takes minutes, so it comes from conda-forge, unless BUF names another.
BUF_VERSION := 1.66.0
BUF ?= $(CACHE)/topo/buf-$(BUF_VERSION)/bin/buf
install-buf = command -v "$(BUF)" >/dev/null || micromamba create --yes --quiet --override-channels --channel conda-forge \
	--prefix "$(CACHE)/topo/buf-$(BUF_VERSION)" buf=$(BUF_VERSION) && command -v "$(BUF)" >/dev/null \
	|| { echo "cannot get buf: install micromamba, or name a buf with BUF=PATH" >&2; exit 1; }

# What must keep working: the protos as one image, and the Go API that the manual and the examples show.
BASELINE := .ci/baseline

# What only tests and benchmarks need is a module of its own, which keeps its requirements out of users' builds.
SUITES := internal/test

SERVICES := go run ./internal/testkit/testserver/services
DEMO     := examples/logtopology/demo/demo.sh
FUZZTIME ?= 30s

# The test files that need real servers, their packages in this module, and a pattern for the tests in them.
SERVICE_FILES    = $(shell grep -rl --include='*_test.go' '^//go:build services' .)
SERVICE_PACKAGES = $(filter-out ./$(SUITES)/%,$(sort $(dir $(SERVICE_FILES))))
SERVICE_TESTS    = $(shell sed -nE 's/^func ((Test|Example)[A-Za-z0-9_]*).*/\1/p' $(SERVICE_FILES) | paste -sd '|' -)

# With empty caches, the compiler and the analyzers spend much of their time collecting garbage.
ROOMY := GOGC=400 GOMEMLIMIT=3GiB

# Left alone, the race detector holds each test program for a second at its exit. Vet has a target of its own, and
# the linker would drop the debug information.
RACE := GORACE=atexit_sleep_ms=0
TEST := test -race -vet=off -gcflags=all=-dwarf=false -toolexec 'env $(ROOMY)'

# Go's cache of test results misses changes to files outside a test's module, such as the manual.
test: ## run the tests that need no server, with the race detector
	$(RACE) go $(TEST) ./...
	$(RACE) go -C $(SUITES) $(TEST) -count=1 ./...

vet: ## check formatting and vet, and that what does not use Kafka builds without cgo
	@files=$$(gofmt -l .) && test -z "$$files" || { echo "run gofmt -w on:" $$files >&2; exit 1; }
	$(ROOMY) go vet -tags services ./...
	$(ROOMY) go -C $(SUITES) vet -tags services ./...
	$(ROOMY) CGO_ENABLED=0 go build ./cmd/topo ./examples/wordcount

# The linter is built from source because conda-forge's 2.12 takes the methods of generic types for unused.
lint: vet ## the same, then golangci-lint and the compatibility check
	@export $(ROOMY); $(call install,github.com/golangci/golangci-lint/v2/cmd/golangci-lint,v2.15.0)
	$(ROOMY) "$(TOOLS)/golangci-lint" run
	cd $(SUITES) && $(ROOMY) "$(TOOLS)/golangci-lint" run
	@$(MAKE) --no-print-directory compatible

compatible: ## check that released programs still build, and that the Go API and the protos keep what the baseline has
	@$(install-buf)
	"$(BUF)" lint proto
	"$(BUF)" breaking proto --against $(BASELINE)/proto.binpb
	go -C $(SUITES) test -vet=off -count=1 -timeout 1h ./compat -check

baseline: ## make the present protos, and the Go API that the manual and the examples now show, the baseline
	@$(install-buf)
	"$(BUF)" build proto --exclude-source-info -o $(BASELINE)/proto.binpb
	go -C $(SUITES) test -vet=off -count=1 ./compat -update

dist: ## build the archives, the .deb files and their checksums in dist/ (PLATFORMS='linux/amd64 ...' chooses)
	@deploy/build.sh $(PLATFORMS)

test-services: ## run the tests against real Kafka, HBase, etcd and Elasticsearch, in their short form
	@TOPO_TEST_LONG=0 $(RACE) $(SERVICES) run $(MAKE) --no-print-directory service-tests
	@$(MAKE) --no-print-directory chaos SHORT=1

SERVICE_TEST = $(TEST) -tags services -count=1 -timeout 15m -run '^($(SERVICE_TESTS))$$'

service-tests:
	@go $(SERVICE_TEST) $(SERVICE_PACKAGES)
	@go -C $(SUITES) $(SERVICE_TEST) ./e2e ./chaos/lab ./logcli

sim: ## simulate SEEDS scenarios (500), from the seed FROM (1); SEED=n repeats one, and prints its log
	go -C $(SUITES) test -vet=off -count=1 -timeout 2h ./sim -run Simulation \
		$(if $(SEED),-v -seed $(SEED),-from $(or $(FROM),1) -seeds $(or $(SEEDS),500))

model: ## the same for the model of the control plane, with 150 seeds
	go test -vet=off -count=1 -timeout 2h ./supervisor -run Model \
		$(if $(SEED),-v -seed $(SEED),-from $(or $(FROM),1) -seeds $(or $(SEEDS),150))

sim-planted: ## check that the simulation and the model find the bugs that are planted for them
	go -C $(SUITES) test -vet=off -count=1 ./sim -run Planted -planted -v

# It runs apart from the other tests: its daemons keep real leases, which a starved machine would let run out.
chaos: ## put clusters and Kafka through every fault under load (SEED=n repeats a run; RUN= and FAULTS= choose; SHORT=1 as in CI)
	@TOPO_TEST_LONG=$(if $(SHORT),0,1) TOPO_CHAOS_SEED="$$SEED" TOPO_CHAOS_FAULTS="$$FAULTS" $(SERVICES) run \
		go -C $(SUITES) test -vet=off -tags services -count=1 -timeout 1h -parallel 2 -v -run "$${RUN:-$(if $(FAULTS),Ledger)}" ./chaos

test-long: ## run every test at full size (LOGHUB_DIR names the Loghub files), simulate 20,000 seeds, then fuzz
	TOPO_TEST_LONG=1 $(if $(LOGHUB_DIR),LOGHUB_DIR="$$(cd "$$LOGHUB_DIR" && pwd || echo "$$LOGHUB_DIR")") \
		$(SERVICES) run go test -race -tags services -count=1 -p 1 -timeout 2h ./...
	TOPO_TEST_LONG=1 $(SERVICES) run go -C $(SUITES) test -race -tags services -count=1 -p 1 -timeout 2h ./...
	$(MAKE) sim SEEDS=20000
	$(MAKE) model SEEDS=5000
	$(MAKE) fuzz

fuzz: ## run each fuzz target for FUZZTIME
	@grep -rEo --include='*_test.go' '^func Fuzz[A-Za-z0-9_]*' . | while IFS=': ' read -r file _ target; do \
		echo "$$target in $${file%/*}"; \
		go -C "$${file%/*}" test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) || exit; \
	done

# BENCH selects runs, as WORKLOAD/SYSTEM patterns; BENCHFLAGS can have -rounds N, -timed 8s and -profiles FOLDER.
COMPARE = go -C $(SUITES) test ./bench/compare -run '^$$' -bench 'Compare/$(BENCH)' -benchtime 1x -timeout 3h

bench: ## measure Topo beside Storm, Flink and bare limits, and write dist/bench.json and dist/bench.svg
	$(COMPARE) -full -out "$(CURDIR)/dist" $(BENCHFLAGS)

bench-topo: ## measure Topo and the limits alone, with no servers, in about a minute
	$(COMPARE) -rounds 1 -timed 2s $(BENCHFLAGS)

proto: ## regenerate the code in proto/
	@$(install-buf)
	@$(call install,google.golang.org/protobuf/cmd/protoc-gen-go,v1.36.12)
	@$(call install,google.golang.org/grpc/cmd/protoc-gen-go-grpc,v1.6.2)
	cd proto && PATH="$(TOOLS):$$PATH" "$(BUF)" generate

services: ## start Kafka, HBase, etcd and Elasticsearch on loopback, with empty data, and leave them running
	@$(SERVICES) start

services-stop: ## stop them
	@$(SERVICES) stop

# Make hands LOGS to the script through the environment, so no shell expands the pattern on the way.
demo: ## run the log topology on a local cluster (LOGS=glob reads your own files; KEEP=1 leaves it running)
	@$(DEMO)

demo-hbase: ## the same, through real Kafka and HBase
	@$(SERVICES) run $(DEMO) hbase
