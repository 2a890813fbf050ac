# Receives what topo.lua sends. See collector.conf.
sources:
  - name: nginx
    http: {listen: "127.0.0.1:7670", token: "${TOPO_TOKEN}"}
    system: nginx
    format: delimited
    preset: nginx_lua
    fields: {message: request}
    # This hides every cookie, and these names in queries and bodies. Add the names that your site's forms use.
    clean:
      - mask:
          fields: [password, passwd, pwd, passphrase, secret, token, api_key, access_key, private_key, authorization, cookie, session_id]
          patterns: [card]
sinks:
  - {name: local, sqlite: {path: requests.db, ttl: 30d}}
