# Mistakes that RKE1 passes over: a repeated key, a misspelt one, and blocks in the wrong place.
private_registries:
  - url: old.example.com
private_registries:
  - {url: registry.example.com, username: deploy, password: "", is_default: true}
kube-api:
  audit_log: {enabled: true}
services:
  etcd-backup: {retention: 2d}
cloud_provider:
addons: |-
  ---
  apiVersion: v1
  kind: Secret
  metadata: {name: login, namespace: default}
  stringData: {password: sesame}
addons_include: [./absent.yaml]
ingress: {provider: nginx, node_selector: {edge: "yes"}, options: {use-gzip: true}}
nodes:
  - {address: 192.0.2.1, user: deploy, role: [controlplane, etcd]}
  - {address: 192.0.2.2, user: deploy, role: [etcd, worker]}
