apiVersion: v1
kind: ConfigMap
metadata: {name: calico-config, namespace: kube-system}
data:
  veth_mtu: "0"
  cni_network_config: '{"plugins": [{"type": "calico", "mtu": __CNI_MTU__, "ipam": {"type": "calico-ipam"}}]}'
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: calico-node, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: calico-node}}
  template:
    metadata: {labels: {k8s-app: calico-node}}
    spec:
      initContainers: [{name: install-cni, image: "quay.io/calico/cni:v3"}]
      containers:
        - name: calico-node
          image: quay.io/calico/node:v3
          env: [{name: IP, value: autodetect}, {name: FELIX_IPV6SUPPORT, value: "false"}]
