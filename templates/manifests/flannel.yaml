apiVersion: v1
kind: ServiceAccount
metadata: {name: flannel, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "flannel"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "flannel"}
subjects: [{kind: ServiceAccount, name: flannel, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "flannel"}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kube-flannel-cfg, namespace: kube-system, labels: {k8s-app: flannel}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kube-flannel, namespace: kube-system, labels: {k8s-app: flannel, tier: node}}
spec:
  selector: {matchLabels: {k8s-app: flannel}}
  template:
    metadata: {labels: {k8s-app: flannel, tier: node}}
    spec:
      serviceAccountName: flannel
      priorityClassName: system-node-critical
      hostNetwork: true
      terminationGracePeriodSeconds: 5
      tolerations: [{operator: Exists}]
      securityContext: {seLinuxOptions: {type: spc_t}}
      initContainers:
        - name: install-plugins
          # A rename, because the runtime may be running the old program at that moment.
          command:
            - sh
            - -ec
            - |
              for plugin in flannel bridge host-local portmap loopback; do
                cp "/opt/cni/bin/$plugin" "/host/opt/cni/bin/.$plugin.new"
                mv -f "/host/opt/cni/bin/.$plugin.new" "/host/opt/cni/bin/$plugin"
              done
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true}
          volumeMounts: [{name: host-cni-bin, mountPath: /host/opt/cni/bin}]
      containers:
        - name: kube-flannel
          # The CNI file makes the node Ready. It is written once flanneld has its subnet, or the first pods would fail and back off.
          # flanneld replaces its file by a rename. The file's time would not show that if the clock is set back meanwhile.
          command:
            - sh
            - -ec
            - |
              inode() { ls -i /run/flannel/subnet.env 2>/dev/null || :; }
              old=$(inode)
              (
                tries=0
                while [ ! -s /run/flannel/subnet.env ] || [ "$(inode)" = "$old" ]; do
                  # On a slow host, quick polling takes processor time from flanneld.
                  if [ $((tries += 1)) -lt 30 ]; then sleep 0.1; else sleep 1; fi
                done
                cp /etc/kube-flannel/cni-conf.json /host/etc/cni/net.d/.flannel.new
                mv -f /host/etc/cni/net.d/.flannel.new /host/etc/cni/net.d/10-flannel.conflist
                touch /tmp/ready
              ) &
              exec /opt/bin/flanneld "$@"
            - flanneld
          args: [--ip-masq, --kube-subnet-mgr]
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            # Every node has the API here, with or without kube-proxy.
            - {name: KUBERNETES_SERVICE_HOST, value: 127.0.0.1}
            - {name: KUBERNETES_SERVICE_PORT, value: "6443"}
            - {name: EVENT_QUEUE_DEPTH, value: "5000"}
          startupProbe: {exec: {command: [sh, -c, test -e /tmp/ready]}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 600}
          resources: {requests: {cpu: 100m, memory: 50Mi}}
          securityContext: {capabilities: {add: [NET_ADMIN, NET_RAW]}}
          volumeMounts:
            - {name: run, mountPath: /run/flannel}
            - {name: cni, mountPath: /host/etc/cni/net.d}
            - {name: flannel-cfg, mountPath: /etc/kube-flannel/}
            - {name: xtables-lock, mountPath: /run/xtables.lock}
      volumes:
        - {name: run, hostPath: {path: /run/flannel}}
        - {name: host-cni-bin, hostPath: {path: /opt/cni/bin}}
        - {name: cni, hostPath: {path: /etc/cni/net.d}}
        - {name: flannel-cfg, configMap: {name: kube-flannel-cfg}}
        - {name: xtables-lock, hostPath: {path: /run/xtables.lock, type: FileOrCreate}}
