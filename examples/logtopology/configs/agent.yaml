# An agent runs on each host that has logs, and ships them to Kafka: one topic for each system.
#
#   KAFKA_BROKERS=kafka:9092 logtopology run --config agent.yaml
#
# aggregator.yaml stores what it sends. docs/logs/files.md describes the keys of `files`.

data_dir: /var/lib/topo/agent # positions and dead letters: keep it across restarts and upgrades

sources:
  - name: apps
    files:
      groups:
        # The * at the end matches rotated files too, so that any number of rotations can pass while the agent is down.
        - {paths: "/var/log/shop/*.log*", system: shop, add_fields: {team: web}}
        - {paths: "/var/log/payments/*.log*", system: payments, add_fields: {team: billing}}
      exclude: ["*.gz"]
      # To take over from Flume's TAILDIR source, stop it and name its positionFile:
      # flume_positions_file: /var/lib/flume/taildir_position.json
    format: log4j
    pattern: "%d [%c]-[%p] %m%n" # the application's own conversion pattern
    # time: {zone: UTC} # only if the application does not write its times in this host's zone
    # Cookies and credentials do not leave the host. A line of another form cannot be masked, and stays as a dead letter.
    clean: &credentials
      - mask:
          fields: [password, passwd, pwd, passphrase, secret, token, api_key, access_key, private_key, authorization, cookie, session_id]

  - name: nginx
    files: {paths: "/var/log/nginx/access.log*", exclude: ["*.gz"]}
    system: nginx
    format: nginx
    clean: *credentials

sinks:
  - name: bus
    kafka: {brokers: "${KAFKA_BROKERS}", topic: "log.{system}"}
