apiVersion: apps/v1
kind: Deployment
metadata: {name: calico-kube-controllers, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: calico-kube-controllers}}
  strategy: {type: Recreate}
  template:
    metadata: {labels: {k8s-app: calico-kube-controllers}}
    spec:
      containers: [{name: calico-kube-controllers, image: "quay.io/calico/kube-controllers:v3"}]
---
