apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: proxy-clusterrole-kubeapiserver}
rules:
  - apiGroups: [""]
    resources: [nodes/proxy, nodes/metrics, nodes/stats, nodes/log, nodes/spec]
    verbs: [get, list, watch, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: proxy-role-binding-kubernetes-master}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: proxy-clusterrole-kubeapiserver}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: kube-apiserver}]
---
# Kubernetes makes this binding with no subjects. It has one only while kubelets share an identity.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "system:node"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node"}
subjects: []
