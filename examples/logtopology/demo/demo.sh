#!/usr/bin/env bash
# Starts a cluster, submits the log topology on two workers, shows what it stored, and leaves nothing behind.
#
#   demo.sh          sample logs to SQLite; needs only Go and a C compiler
#   demo.sh hbase    the same through the Kafka and HBase of `make services`
#
# LOGS='/var/log/*.log' takes your own text logs in place of the samples, each file as a system.
# KEEP=1 leaves the cluster running until it is interrupted, and keeps adding to the samples.
set -euo pipefail

here=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd)
root=$(cd "$here/../../.." && pwd)
mode=${1:-sqlite}
topology=logtopology
cluster='' # the process id of topo dev, while it runs
sent=''    # set once Kafka and HBase may hold something of this run

say() { printf '\n== %s\n' "$*"; }
die() { printf 'demo: %s\n' "$*" >&2; exit 1; }
show() { printf '\n$ %s\n' "$*"; "$@"; }

clean_up() {
	local status=$?
	trap '' INT TERM HUP PIPE
	set +e
	if [[ -n $cluster ]]; then
		kill "$cluster" 2>/dev/null # it stops its workers before it exits
		wait "$cluster"
	fi
	[[ -z $sent ]] || demoservices clean "$KAFKA" "$ZOOKEEPER" "$RUN" || status=1
	cd / && rm -rf -- "$WORK"
	exit "$status"
}

# wait_for WHAT COMMAND... repeats the command until it succeeds, for as long as the cluster lives.
wait_for() {
	local what=$1 deadline=$((SECONDS + 600))
	shift
	until "$@"; do
		if ! kill -0 "$cluster" 2>/dev/null || ((SECONDS > deadline)); then
			tail -n 20 dev.log >&2
			[[ -z ${TOPO_NIMBUS:-} ]] || topo status "$topology" >&2 || true
			die "gave up waiting for $what"
		fi
		sleep 0.3
	done
}

nimbus_is_ready() {
	TOPO_NIMBUS=$(sed -n 's/^topo dev is ready: nimbus at //p' dev.out)
	page=$(sed -n 's/^Its web page is at //p' dev.out)
	[[ -n $TOPO_NIMBUS && -n $page ]]
}

# Every record is either stored or, if it is too large, a dead letter.
all_settled() {
	local stored dead
	stored=$(logtopology query --config "$config" --count 2>/dev/null) || return
	((stored < expected)) || return 0
	# Each count appears twice, for the component and for its task.
	dead=$(topo status "$topology" -o json | tr ',' '\n' | awk -F: '/"dead_lettered"/ { n += $2 } END { print n / 2 }')
	((stored + dead >= expected))
}

# records prints, as JSON lines, what the logs hold. A file that cannot be read is reported and left out.
records() {
	if [[ -z $LOGS ]]; then
		logtopology parse --config samples.yaml --source shop "$SAMPLES/shop.log"
		logtopology parse --config samples.yaml --source gateway "$SAMPLES/gateway.log"
		logtopology parse --config samples.yaml --source services "$SAMPLES/services.jsonl"
		return
	fi
	for file in "${files[@]}"; do
		logtopology parse --config own.yaml "$file" || true
	done
}

# visit N adds to each of the sample logs a line for each of N customers.
visit() {
	local i customer now shop_time gateway_time
	now=$(date +%s) shop_time=$(TZ=CST-8 date '+%Y-%m-%d %H:%M:%S,000')
	gateway_time=$(LC_ALL=C date -u '+%d/%b/%Y:%H:%M:%S +0000')
	for ((i = 0; i < $1; i++)); do
		customer=$((1000 + RANDOM % 100))
		echo "192.0.2.$((customer - 999)) - $customer [$gateway_time] \"POST /cart HTTP/1.1\" 200 $((RANDOM % 900))" >&3
		echo "$shop_time INFO  [http-$((i % 8))] CartService - user=$customer added sku $RANDOM to the cart" >&4
		echo "{\"type\":\"payments\",\"key\":\"$customer\",\"logTime\":${now}000,\"loginfo\":\"charge $RANDOM accepted\"}"
	done >>"$SAMPLES/services.jsonl" 3>>"$SAMPLES/gateway.log" 4>>"$SAMPLES/shop.log"
}

# keep_running makes traffic that rises and falls every two minutes, for as long as the cluster lives.
keep_running() {
	local wave file
	while kill -0 "$cluster" 2>/dev/null; do
		wave=$((SECONDS % 120 - 60))
		if [[ -z $LOGS && $mode == hbase ]]; then
			for file in "$SAMPLES"/*; do : >"$file"; done
			visit $((10 + ${wave#-} / 2))
			records | demoservices send "$KAFKA" "$RUN"
		elif [[ -z $LOGS ]]; then
			visit $((2 + ${wave#-} / 6))
		fi
		sleep 0.5
	done
	tail -n 20 dev.log >&2
	die "the cluster has stopped"
}

# find_logs makes LOGS an absolute pattern, and fills `files` with what it matches, each file once.
find_logs() {
	local IFS='' file other # with no IFS, a space in the pattern separates nothing
	[[ $LOGS != \~/* ]] || LOGS=$HOME/${LOGS#\~/}
	[[ $LOGS == /* ]] || LOGS=$PWD/$LOGS
	[[ ! -d $LOGS ]] || LOGS=${LOGS%/}/*
	shopt -s dotglob
	shopt -s globstar 2>/dev/null || true # macOS's bash has none
	local matches=("$LOGS")
	# shellcheck disable=SC2206 # the pattern is meant to expand
	[[ -f $LOGS ]] || matches=($LOGS)
	files=()
	for file in "${matches[@]}"; do
		[[ -f $file ]] || continue
		for other in ${files[@]+"${files[@]}"}; do
			[[ ! $file -ef $other ]] || continue 2
		done
		files+=("$file")
	done
	((${#files[@]} > 0)) || die "no file matches LOGS=$LOGS"
}

[[ $# -le 1 && ($mode == sqlite || $mode == hbase) ]] || die "usage: [LOGS=glob] [KEEP=1] demo.sh [hbase]"
LOGS=${LOGS:-}
config=samples.yaml
if [[ -n $LOGS ]]; then
	find_logs
	config=own.yaml
fi

WORK=$(mktemp -d "${TMPDIR:-/tmp}/topo-demo.XXXXXX")
trap clean_up EXIT
trap 'exit 130' INT
trap 'exit 143' TERM HUP PIPE
unset "${!TOPO_@}" # the demo has a cluster of its own
# The configurations name these variables. Each task reads them from its own environment.
SAMPLES=$WORK/samples KAFKA=127.0.0.1:19092 ZOOKEEPER=127.0.0.1:12181 RUN=demo$$x$RANDOM
export WORK SAMPLES LOGS KAFKA ZOOKEEPER RUN TOPO_NIMBUS=''
PATH=$WORK/bin:$PATH

say "Building (the first build takes a few minutes)"
programs=(./cmd/topo ./examples/logtopology)
[[ $mode != hbase ]] || programs+=(./internal/testkit/demoservices)
(cd "$root" && go build -o "$WORK/bin/" "${programs[@]}")
cp -R "$here"/*.yaml "$here/samples" "$WORK"
cd "$WORK"

records >records.json
expected=$(($(wc -l <records.json)))
((expected > 0)) || die "the files that match LOGS=$LOGS hold no lines of text"

if [[ $mode == hbase ]]; then
	say "Sending $expected records to the Kafka topic $RUN"
	config=hbase.yaml
	demoservices check "$KAFKA" "$ZOOKEEPER" || die "Kafka and HBase must be running: start them with 'make services'"
	sent=yes
	demoservices send "$KAFKA" "$RUN" <records.json
fi

say "Starting a cluster: etcd, a nimbus and two supervisors"
: >dev.out
topo dev --dir "$WORK/cluster" --listen 127.0.0.1:0 >dev.out 2>dev.log &
cluster=$!
wait_for "the cluster to start" nimbus_is_ready
cat dev.out

say "Submitting the log topology with $config"
variables=()
for variable in WORK SAMPLES LOGS KAFKA ZOOKEEPER RUN; do
	variables+=(--env "$variable=${!variable}")
done
topo submit bin/logtopology --workers 2 --timeout 5m --file "$config" "${variables[@]}" -- run --config "$config"
wait_for "$expected records to be stored" all_settled

show topo status "$topology"
show logtopology tables --config "$config"
if [[ -z $LOGS ]]; then
	say "What happened to customer 1042, across all systems"
	show logtopology query --config "$config" --key 1042
else
	show logtopology query --config "$config" --limit 10
fi
show logtopology query --config "$config" --limit 1 -o json
if [[ ${KEEP:-0} != 0 ]]; then
	say "It keeps running: watch it at $page/#/$topology"
	printf 'From another terminal: %q top --nimbus %s\nCtrl-C stops it and cleans up.\n' "$WORK/bin/topo" "$TOPO_NIMBUS"
	keep_running
fi
show topo kill "$topology"
say "Done: $(logtopology query --config "$config" --count) of $expected records were stored. Cleaning up."
echo "With KEEP=1 it stays up with live traffic, so that you can watch its web page."
