# The aggregator stores what the agents of agent.yaml send: in HBase to keep, and in Elasticsearch to search.
#
#   topo submit ./examples/logtopology --workers 2 --file aggregator.yaml \
#     --env KAFKA_BROKERS=kafka:9092 --env ZOOKEEPER=zk:2181 --env ELASTICSEARCH_URL=http://search:9200 \
#     -- run --config aggregator.yaml
#
# A record comes with the id that its agent gave it, so one that was sent twice is still one row and one document.

sources:
  - name: bus
    kafka: {brokers: "${KAFKA_BROKERS}", pattern: 'log\..*', group: aggregator}
    tasks: 2
    format: json
    # An agent has masked its records already, and this changes none of those. It is for any other producer.
    clean:
      - mask:
          fields: [password, passwd, pwd, passphrase, secret, token, api_key, access_key, private_key, authorization, cookie, session_id]

sinks:
  - name: store
    tasks: 2
    hbase: {zookeeper: "${ZOOKEEPER}", table: "log_{system}", ttl: 730d}

  - name: search
    tasks: 2
    elasticsearch: {url: "${ELASTICSEARCH_URL}", index: "log-{system}", alias: log, roll: month, delete_after: 180d}
