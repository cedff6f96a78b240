# Keys of RKE1's first releases, and a network plugin that has since been retired.
auth: {strategy: x509}
network:
  plugin: weave
  options: {iface: ens4}
nodes:
  - {address: 198.51.100.2, user: core, role: [worker]}
  - {address: 198.51.100.1, user: core, role: [controlplane, etcd]}
services:
  etcd: {image: "registry.example.com/etcd:latest"}
  kube-api: {pod_security_policy: true}
system_images:
  wave_node: registry.example.com/weave:2
  kubedns_image: registry.example.com/kube-dns:1
cloud_provider: {name: none}
