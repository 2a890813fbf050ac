# One member of an etcd for Topo: etcd --config-file etcd.yaml
# For each member, change the name and its own address. /etc/topo/etcd is its folder from `topo certs`.
name: etcd1
data-dir: /var/lib/etcd/topo
listen-client-urls: https://10.0.0.1:2379
advertise-client-urls: https://10.0.0.1:2379
listen-peer-urls: https://10.0.0.1:2380
initial-advertise-peer-urls: https://10.0.0.1:2380
initial-cluster: etcd1=https://10.0.0.1:2380,etcd2=https://10.0.0.2:2380,etcd3=https://10.0.0.3:2380

# Off by default, and without it etcd fills up and stops.
auto-compaction-mode: periodic
auto-compaction-retention: 1h
enable-grpc-gateway: false

client-transport-security:
  cert-file: /etc/topo/etcd/server.pem
  key-file: /etc/topo/etcd/server.pem
  trusted-ca-file: /etc/topo/etcd/etcd-ca.pem
  client-cert-auth: true
peer-transport-security:
  cert-file: /etc/topo/etcd/peer.pem
  key-file: /etc/topo/etcd/peer.pem
  trusted-ca-file: /etc/topo/etcd/peer-ca.pem
  client-cert-auth: true
