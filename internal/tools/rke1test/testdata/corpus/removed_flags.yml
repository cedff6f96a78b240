nodes:
  - {address: 192.0.2.1, user: deploy, role: [controlplane, etcd, worker]}
services:
  kube-api:
    extra_args: {enable-admission-plugins: "NodeRestriction,Initializers"}
  kube-controller:
    extra_args: {pod-eviction-timeout: 45s}
  kubelet:
    extra_args: {allow-privileged: true, feature-gates: "EphemeralContainers=true,MountPropagation=true"}
