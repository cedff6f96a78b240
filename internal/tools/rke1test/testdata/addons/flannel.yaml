# The names, selectors and kinds of field that RKE1's flannel has, and little else.
{apiVersion: v1, kind: ServiceAccount, metadata: {name: flannel, namespace: kube-system}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kube-flannel-cfg, namespace: kube-system}
data: {net-conf.json: '{"Network": "10.42.0.0/16", "Backend": {"Type": "vxlan", "VNI": 1, "Port": 8472}}'}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kube-flannel, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: flannel}}
  template:
    metadata: {labels: {k8s-app: flannel, tier: node}}
    spec:
      hostNetwork: true
      serviceAccountName: flannel
      containers:
        - name: kube-flannel
          image: rancher/mirrored-flannel-flannel:v0.25.1
          securityContext: {seLinuxOptions: {type: rke_network_t}}
        - name: install-cni
          image: rancher/flannel-cni:v1.4.1-rancher1
