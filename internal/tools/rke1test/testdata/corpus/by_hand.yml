
# Two addresses a host, odd indents, and the older way to ask for snapshots.
nodes:
- address: 203.0.113.1
  internal_address: 192.0.2.1
  user: deploy
  role: [controlplane,worker,etcd]
- address: 203.0.113.2
  internal_address: 192.0.2.2
  user: deploy
  role:
         - etcd
         - controlplane
- address: Db3.example.com
  hostname_override: DB3
  port: 2222
  user: admin
  ssh_key_path: ../keys/admin@db3
  role: ["etcd"]
prefix_path: /srv/rke
ssh_agent_auth: yes
services:
    etcd: {snapshot: true, creation: 3h0s, retention: 48h}
    scheduler:
    kubeproxy:
dns:
    upstreamnameservers: [198.51.100.53]
