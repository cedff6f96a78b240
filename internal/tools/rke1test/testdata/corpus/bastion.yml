# The bastion is also a node. Numbers and booleans stand where text is wanted.
cluster_name: shop_eu.example.com
kubernetes_version: v1.32.13-rancher1-2
ssh_key_path: ~/.ssh/shop
bastion_host: {address: 203.0.113.10, user: jump, port: 22}
nodes:
  - {address: 203.0.113.10, internal_address: 192.0.2.10, user: jump, role: [controlplane, etcd]}
  - address: 192.0.2.20
    user: deploy
    role: [worker]
    labels: {edge: true, rack: 7}
    taints: [{key: edge, value: true, effect: NoSchedule}]
services:
  etcd:
    extra_args: {data-dir: /disk/data, wal-dir: /disk/wal, quota-backend-bytes: 4294967296}
    extra_binds: ["/mnt/fast:/disk"]
    backup_config:
      enabled: true
      interval_hours: 4
      retention: 18
      s3backupconfig: {endpoint: s3.example.com, region: north-1, bucket_name: shop, folder: etcd}
  kube-api:
    secrets_encryption_config: {enabled: true}
    service_node_port_range: 20000-32767
    extra_args: {v: 3, audit-log-path: "-", oidc-issuer-url: "https://id.example.com", oidc-client-id: shop}
  kubelet:
    extra_args: {cloud-provider: external, root-dir: /srv/kubelet, eviction-hard: "memory.available<5%,nodefs.available<1Gi"}
    extra_binds: [/lib/modules, "/srv/volumes:/srv/volumes:rshared"]
  kubeproxy:
    extra_args: {proxy-mode: ipvs}
network:
  plugin: flannel
  options: {flannel_backend_type: host-gw, flannel_iface: ens4}
upgrade_strategy:
  max_unavailable_worker: 25%
  max_unavailable_controlplane: 1
  drain: true
  node_drain_input: {grace_period: -1, timeout: 90, ignore_daemonsets: true}
