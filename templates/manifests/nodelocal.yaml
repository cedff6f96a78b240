apiVersion: v1
kind: ServiceAccount
metadata: {name: node-local-dns, namespace: kube-system}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: node-local-dns, namespace: kube-system}
---
# The cache answers on kube-dns's address, so it needs another way to the same pods.
apiVersion: v1
kind: Service
metadata: {name: kube-dns-upstream, namespace: kube-system, labels: {k8s-app: kube-dns}}
spec:
  selector: {k8s-app: kube-dns}
  ports:
    - {name: dns, port: 53, protocol: UDP}
    - {name: dns-tcp, port: 53, protocol: TCP}
---
apiVersion: v1
kind: Service
metadata:
  name: node-local-dns
  namespace: kube-system
  labels: {k8s-app: node-local-dns}
  annotations: {prometheus.io/port: "9253", prometheus.io/scrape: "true"}
spec:
  clusterIP: None
  selector: {k8s-app: node-local-dns}
  ports: [{name: metrics, port: 9253, protocol: TCP}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: node-local-dns, namespace: kube-system, labels: {k8s-app: node-local-dns}}
spec:
  selector: {matchLabels: {k8s-app: node-local-dns}}
  template:
    metadata: {labels: {k8s-app: node-local-dns}}
    spec:
      serviceAccountName: node-local-dns
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      hostNetwork: true
      dnsPolicy: Default
      terminationGracePeriodSeconds: 10
      tolerations: [{operator: Exists}]
      securityContext: {seLinuxOptions: {type: spc_t}}
      containers:
        - name: node-cache
          args: [-conf, /etc/Corefile, -upstreamsvc, kube-dns-upstream]
          startupProbe: {httpGet: {path: /health, port: 8080}, periodSeconds: 1, failureThreshold: 120}
          livenessProbe: {httpGet: {path: /health, port: 8080}, timeoutSeconds: 5}
          resources: {requests: {cpu: 25m, memory: 5Mi}}
          securityContext: {capabilities: {add: [NET_ADMIN]}}
          volumeMounts:
            - {name: config-volume, mountPath: /etc/coredns}
            - {name: xtables-lock, mountPath: /run/xtables.lock}
      volumes:
        - {name: config-volume, configMap: {name: node-local-dns, items: [{key: Corefile, path: Corefile.base}]}}
        - {name: xtables-lock, hostPath: {path: /run/xtables.lock, type: FileOrCreate}}
