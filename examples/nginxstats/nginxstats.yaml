# The keys are those of the log pipeline: see docs/logs/configuration.md, and docs/logs/cleaning.md for the mask.
sources:
  - name: nginx
    kafka: {brokers: "${KAFKA}", topics: nginx.requests, group: nginxstats}
    tasks: 2
    format: delimited
    preset: nginx_lua
    fields: {key: remote_addr, message: request} # the key tells clients apart
    clean:
      - mask:
          fields: [http_cookie, password, token]
          patterns: [phone, id_card, email, card]
sinks:
  - {name: crawlers, kafka: {brokers: "${KAFKA}", topic: nginx.crawlers}}
