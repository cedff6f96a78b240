# As `rke config` writes: every key, most of them blank, and a version only in the images.
nodes:
- {address: a.example.com, port: "22", internal_address: "", role: [controlplane, worker, etcd], hostname_override: "",
  user: deploy, docker_socket: /var/run/docker.sock, ssh_key: "", ssh_key_path: ~/.ssh/id_rsa, ssh_cert: "",
  ssh_cert_path: "", labels: {}, taints: []}
services:
  etcd: {image: "", extra_args: {}, extra_args_array: {}, extra_binds: [], extra_env: [], win_extra_args: {},
    external_urls: [], ca_cert: "", cert: "", key: "", path: "", uid: 0, gid: 0, snapshot: null, retention: "",
    creation: "", backup_config: null}
  kube-api: {image: "", win_extra_binds: [], service_cluster_ip_range: 10.81.0.0/16, service_node_port_range: "",
    pod_security_policy: false, pod_security_configuration: "", always_pull_images: false,
    secrets_encryption_config: null, audit_log: null, admission_configuration: null, event_rate_limit: null}
  kube-controller: {image: "", cluster_cidr: 10.80.0.0/16, service_cluster_ip_range: 10.81.0.0/16}
  scheduler: {image: "", win_extra_env: []}
  kubelet: {cluster_domain: shop.internal, infra_container_image: "", cluster_dns_server: 10.81.0.10,
    fail_swap_on: false, generate_serving_certificate: false}
  kubeproxy: {image: ""}
network: {plugin: canal, options: {}, mtu: 0, node_selector: {}, update_strategy: null, tolerations: []}
authentication: {strategy: x509, sans: [], webhook: null}
authorization: {mode: rbac, options: {}}
addons: ""
addons_include: []
system_images:
  kubernetes: rancher/hyperkube:v1.31.4-rancher1
  etcd: rancher/mirrored-coreos-etcd:v3.5.16
  alpine: rancher/rke-tools:v0.1.111
  weave_node: ""
  aci_host_container: ""
  windows_pod_infra_container:
ssh_key_path: ~/.ssh/id_rsa
ssh_cert_path: ""
ssh_agent_auth: false
ignore_docker_version: null
enable_cri_dockerd: null
kubernetes_version: ""
private_registries: []
ingress: {provider: "", options: {}, node_selector: {}, extra_args: {}, dns_policy: "", extra_envs: [], http_port: 0,
  https_port: 0, network_mode: "", default_backend: null, default_ingress_class: null}
cluster_name: ""
cloud_provider: {name: ""}
prefix_path: ""
win_prefix_path: ""
addon_job_timeout: 0
bastion_host: {address: "", port: "", user: "", ssh_key: "", ssh_key_path: "", ignore_proxy_env_vars: false}
monitoring: {provider: "", options: {}, replicas: null, metrics_server_priority_class_name: ""}
restore: {restore: false, snapshot_name: ""}
rotate_encryption_key: false
dns: null
