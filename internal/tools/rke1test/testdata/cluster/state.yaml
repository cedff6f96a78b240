# cluster.yml as RKE1's state holds it, but for the nodes: other spellings, and RKE1's defaults filled in.
clusterName: shop
kubernetesVersion: v1.31.4-rancher1-1
prefixPath: /
sshKeyPath: ~/.ssh/id_rsa
sshAgentAuth: false
enableCriDockerd: true
addonJobTimeout: 45
authentication: {strategy: x509}
authorization: {mode: rbac}
bastionHost: {}
cloudProvider: {}
restore: {}
systemImages:
  kubernetes: &hyperkube rancher/hyperkube:v1.31.4-rancher1
  etcd: &etcd rancher/mirrored-coreos-etcd:v3.5.16
  podInfraContainer: &pause rancher/mirrored-pause:3.7
  alpine: &tools rancher/rke-tools:v0.1.111
  nginxProxy: *tools
  kubernetesServicesSidecar: *tools
  coredns: rancher/mirrored-coredns-coredns:1.11.3
  flannel: rancher/mirrored-flannel-flannel:v0.25.1
  flannelCni: rancher/flannel-cni:v1.4.1-rancher1
services:
  etcd:
    image: *etcd
    snapshot: true
    creation: 12h
    retention: 72h
    extraArgs: {heartbeat-interval: "500", election-timeout: "5000"}
  kubeApi:
    image: *hyperkube
    secretsEncryptionConfig: {enabled: true}
    serviceClusterIpRange: &services 10.43.0.0/16
    serviceNodePortRange: 30000-32767
    podSecurityConfiguration: privileged
    auditLog:
      enabled: true
      configuration:
        path: /var/log/kube-audit/audit-log.json
        format: json
        maxSize: 100
        maxAge: 30
        maxBackup: 10
        policy: {apiVersion: audit.k8s.io/v1, kind: Policy, metadata: {creationTimestamp: null}, rules: [{level: Metadata}]}
  kubeController: {image: *hyperkube, serviceClusterIpRange: *services, clusterCidr: 10.42.0.0/16}
  kubelet: {image: *hyperkube, infraContainerImage: *pause, clusterDnsServer: 10.43.0.10, clusterDomain: cluster.local}
  kubeproxy: {image: *hyperkube}
  scheduler: {image: *hyperkube}
network:
  plugin: flannel
  options: {flannel_backend_type: vxlan, flannel_backend_vni: "1", flannel_backend_port: "8472"}
  updateStrategy: &oneByOne {strategy: RollingUpdate, rollingUpdate: {maxUnavailable: 1}}
dns:
  provider: coredns
  linearAutoscalerParams: {min: 1, nodesPerReplica: 4, coresPerReplica: 128, preventSinglePointFailure: true}
  updateStrategy: {strategy: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
ingress:
  provider: none
  networkMode: hostPort
  httpPort: 80
  httpsPort: 443
  defaultIngressClass: true
  defaultBackend: false
  updateStrategy: *oneByOne
monitoring:
  provider: none
  replicas: 1
  updateStrategy: {strategy: RollingUpdate, rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}}
upgradeStrategy:
  maxUnavailableControlplane: "1"
  maxUnavailableWorker: 10%
  nodeDrainInput: {timeout: 120, gracePeriod: -1, ignoreDaemonSets: true}
