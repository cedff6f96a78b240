apiVersion: v1
kind: ConfigMap
metadata: {name: canal-config, namespace: kube-system}
data:
  veth_mtu: "1450"
  canal_iface: ""
  cni_network_config: '{"plugins": [{"type": "calico", "mtu": __CNI_MTU__, "ipam": {"type": "host-local"}}]}'
  net-conf.json: '{"Network": "10.244.0.0/16"}'
---
# RKE1's binding of this name has another role, and a binding's role cannot be changed.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: canal-calico}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: calico-node}
subjects: [{kind: ServiceAccount, name: canal, namespace: kube-system}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: canal, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: canal}}
  template:
    metadata: {labels: {k8s-app: canal}}
    spec:
      initContainers: [{name: install-cni, image: "quay.io/calico/cni:v3"}]
      containers:
        - {name: calico-node, image: "quay.io/calico/node:v3"}
        - name: kube-flannel
          image: docker.io/flannel/flannel:v0
          env: [{name: FLANNELD_IFACE, valueFrom: {configMapKeyRef: {name: canal-config, key: canal_iface}}}]
