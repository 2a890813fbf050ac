# Reads the log that access-log.conf writes, and what logrotate renames it to.
sources:
  - name: nginx
    files: {paths: ["/var/log/nginx/topo.log*"], exclude: ["*.gz"]}
    system: nginx
    format: nginx
    log_format: |
      log_format topo '$remote_addr $time_iso8601 $request_id "$host" "$remote_user" "$request" $status $body_bytes_sent '
                      '$request_time "$http_referer" "$http_user_agent" "$http_x_forwarded_for"';
    fields: {key: request_id, message: request}
    # A request and its referer can have credentials in their queries.
    clean:
      - mask:
          fields: [password, passwd, pwd, passphrase, secret, token, api_key, access_key, private_key, authorization, cookie, session_id]
sinks:
  - {name: local, sqlite: {path: requests.db, ttl: 30d}}
