network:
  mtu: 1400
  options: {flannel_iface: eth1, flannel_backend_port: "4789", flannel_backend_vni: "4096", kube_flannel_priority_class_name: first}
  node_selector: {overlay: "yes"}
  update_strategy: {strategy: OnDelete}
dns:
  upstreamnameservers: [192.0.2.53, "[2001:db8::53]:5353"]
  reversecidrs: [10.42.0.0/16]
  stubdomains: {corp.example: [192.0.2.54]}
  hosts: {registry.corp.example: 192.0.2.80}
  linear_autoscaler_params: {nodes_per_replica: 0.5, max: 3}
  tolerations: [{key: dns, operator: Exists, effect: NoExecute, tolerationseconds: 30}]
  update_strategy: {strategy: Recreate}
  nodelocal: {ip_address: 169.254.20.10, node_local_dns_priority_class_name: second}
monitoring:
  replicas: 2
  options: {metric-resolution: 30s}
  node_selector: {note: "true"}
  update_strategy: {rollingUpdate: {maxUnavailable: 0}}
ingress:
  network_mode: hostNetwork
  default_ingress_class: false
  options: {proxy-body-size: 8m, use-forwarded-headers: "true", worker-processes: "4"}
  extra_args: {accesslog: "", log.level: DEBUG, enable-ssl-passthrough: ""}
  extra_envs: [{name: NOTE, value: "a: b\n---\n{{ c }}"}]
  extra_volumes: [{name: cache, emptyDir: {}}]
  extra_volume_mounts: [{name: cache, mountPath: /cache}]
  update_strategy: {rollingUpdate: {maxUnavailable: 2}}
