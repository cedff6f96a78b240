kubernetes_version: "v1.21.14-rancher1-1"
cloud_provider:
  name: aws
nodes:
  - {address: 192.0.2.1, role: [controlplane, etcd, worker]}
