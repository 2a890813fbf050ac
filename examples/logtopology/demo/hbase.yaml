# JSON records from Kafka to one HBase table per system, on the servers of `make services`.
sources:
  - name: bus
    kafka: {brokers: "${KAFKA}", topics: ["${RUN}"], group: "${RUN}", start: earliest}
    tasks: 2
    format: json

sinks:
  - name: hbase
    tasks: 2
    hbase: {zookeeper: "${ZOOKEEPER}", table: "${RUN}_{system}", ttl: 1d, regions: 2}
