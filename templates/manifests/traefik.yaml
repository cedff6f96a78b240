apiVersion: v1
kind: ServiceAccount
metadata: {name: traefik, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "rke-traefik"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "rke-traefik"}
subjects: [{kind: ServiceAccount, name: traefik, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "rke-traefik"}
rules:
  - {apiGroups: [""], resources: [configmaps, namespaces, nodes, secrets, services], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingressclasses, ingresses], verbs: [get, list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses/status], verbs: [update]}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: nginx}
spec: {controller: k8s.io/ingress-nginx}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: traefik}
spec: {controller: traefik.io/ingress-controller}
---
# Lists the addresses for the status of Ingresses, so that adding a worker restarts no pod. Being headless, it routes nothing.
apiVersion: v1
kind: Service
metadata: {name: traefik-addresses, namespace: kube-system}
spec: {clusterIP: None}
---
# The same list for class nginx, whose provider reads it only from this type. The class and the label keep
# load balancer controllers and kube-proxy away from it.
apiVersion: v1
kind: Service
metadata: {name: traefik-nginx-addresses, namespace: kube-system, labels: {service.kubernetes.io/service-proxy-name: none}}
spec:
  type: LoadBalancer
  loadBalancerClass: rke.io/none
  allocateLoadBalancerNodePorts: false
  ports: [{name: unused, port: 9, protocol: TCP}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: traefik, namespace: kube-system, labels: {k8s-app: traefik}}
spec:
  selector: {matchLabels: {k8s-app: traefik}}
  template:
    metadata: {labels: {k8s-app: traefik}}
    spec:
      serviceAccountName: traefik
      priorityClassName: system-cluster-critical
      terminationGracePeriodSeconds: 15
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
        sysctls: [{name: net.ipv4.ip_unprivileged_port_start, value: "80"}]
      containers:
        - name: traefik
          ports:
            - {name: http, containerPort: 80, protocol: TCP}
            - {name: https, containerPort: 443, protocol: TCP}
          readinessProbe: {httpGet: {path: /ping, port: 10254}, periodSeconds: 1, timeoutSeconds: 3, failureThreshold: 5}
          livenessProbe: {httpGet: {path: /ping, port: 10254}, initialDelaySeconds: 30, timeoutSeconds: 5, failureThreshold: 5}
          resources: {requests: {cpu: 100m, memory: 90Mi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: traefik-tmp, mountPath: /tmp}]
      volumes: [{name: traefik-tmp, emptyDir: {}}]
