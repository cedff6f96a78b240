kubernetes_version: v1.13.5
nodes:
#  - {address: 192.0.2.1, user: deploy, role: [controlplane, etcd, worker]}
