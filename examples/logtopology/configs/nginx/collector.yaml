# Receives what topo.lua sends. See collector.conf.
sources:
  - name: nginx
    http: {listen: "127.0.0.1:7670", token: "${TOPO_TOKEN}"}
    system: nginx
    format: delimited
    preset: nginx_lua
    fields: {message: request}
sinks:
  - {name: local, sqlite: {path: requests.db, ttl: 30d}}
