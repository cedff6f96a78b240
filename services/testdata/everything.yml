kubernetes_version: v1.31.4-rancher1-1
prefix_path: /opt/k8s
api_endpoint: lb.example:8443
nodes:
- address: Node1.example
  internal_address: 10.0.0.1
  user: u
  role: [etcd, controlplane]
  taints: [{key: dedicated, effect: NoSchedule}]
private_registries:
- {url: "198.51.100.7:5000/mirror", user: puller, password: 'registry"secret', is_default: true}
- {url: docker.io, user: hub, password: hub-secret}
authentication:
  strategy: x509|webhook
  sans: [API.example]
dns:
  nodelocal: {ip_address: 169.254.20.10}
cloud_provider:
  name: external
  vsphereCloudProvider:
    global: {insecure-flag: true}
    virtual_center:
      vc.example: {user: 'domain\admin', password: 'cloud"secret;#', datacenters: one}
services:
  etcd:
    uid: 52034
    gid: 52035
    extra_args: {wal-dir: /wal/etcd}
    extra_binds: ["/ssd:/wal"]
    backup_config:
      interval_hours: 6
      retention: 4
      s3backupconfig: {endpoint: s3.example, bucket_name: b, access_key: a, secret_key: s3-secret}
  kube-api:
    always_pull_images: true
    pod_security_configuration: restricted
    event_rate_limit: {enabled: true}
    audit_log:
      enabled: true
      configuration: {max_age: 6}
    admission_configuration:
      plugins:
      - {name: ImagePolicyWebhook, path: /etc/kubernetes/images.yaml}
    extra_args_array:
      service-account-issuer: ["https://issuer.example"]
  kubelet:
    volume_tools: true
    extra_args: {max-pods: 250}
    extra_binds: ["/data:/data:rshared", "/logs:/var/log"]
  containerd:
    extra_env: ["NOTE=$(two words)"]
