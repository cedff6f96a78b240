cluster_name: shop
kubernetes_version: v1.31.4-rancher1-1
nodes:
  - {hostname_override: node1, address: 192.0.2.11, user: deploy, role: [etcd, controlplane, worker]}
  - {hostname_override: node2, address: 192.0.2.12, user: deploy, role: [etcd, controlplane, worker]}
  - {hostname_override: node3, address: 192.0.2.13, user: deploy, role: [etcd, controlplane, worker]}
network: {plugin: flannel}
monitoring: {provider: none}
ingress: {provider: none}
services:
  kube-api: {secrets_encryption_config: {enabled: true}}
