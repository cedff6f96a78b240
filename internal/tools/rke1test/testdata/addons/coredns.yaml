# The names, selectors and kinds of field that RKE1's CoreDNS has, and little else.
{apiVersion: v1, kind: ServiceAccount, metadata: {name: coredns, namespace: kube-system}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "system:coredns"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:coredns"}
subjects: [{kind: ServiceAccount, name: coredns, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "system:coredns"}
rules: [{apiGroups: [""], resources: [services], verbs: [watch]}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns, namespace: kube-system}
data: {Corefile: ".:53 {\n  kubernetes cluster.local\n}\n"}
---
apiVersion: v1
kind: Service
metadata: {name: kube-dns, namespace: kube-system}
spec:
  clusterIP: 10.43.0.10
  selector: {k8s-app: kube-dns}
  ports: [{name: dns, port: 53, protocol: UDP}, {name: dns-tcp, port: 53, protocol: TCP}]
---
# It has no replicas: the autoscaler sets them.
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: kube-dns}}
  template:
    metadata: {labels: {k8s-app: kube-dns}}
    spec:
      serviceAccountName: coredns
      containers:
        - name: coredns
          image: rancher/mirrored-coredns-coredns:1.11.3
          resources: {requests: {cpu: 100m, memory: 70Mi}, limits: {memory: 170Mi}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: coredns-autoscaler, namespace: kube-system}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns-autoscaler, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: coredns-autoscaler}}
  template:
    metadata: {labels: {k8s-app: coredns-autoscaler}}
    spec:
      containers: [{name: autoscaler, image: "rancher/mirrored-cluster-proportional-autoscaler:v1.8.9"}]
