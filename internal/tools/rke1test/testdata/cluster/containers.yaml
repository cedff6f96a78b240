# One host's `docker inspect`, cut down. RKE1 puts etcd's flags in Cmd, and the others' in Entrypoint.
- Name: /etcd
  Config:
    Image: rancher/mirrored-coreos-etcd:v3.5.16
    Env: [ETCDCTL_API=3]
    Cmd:
      - /usr/local/bin/etcd
      - --name=etcd-$NAME
      - --data-dir=/var/lib/rancher/etcd/
      - --initial-advertise-peer-urls=https://$ADDRESS:2380
      - --initial-cluster-state=new
      - --initial-cluster-token=etcd-cluster-1
      - --cert-file=/etc/kubernetes/ssl/$ETCD_PAIR.pem
      - --key-file=/etc/kubernetes/ssl/$ETCD_PAIR-key.pem
  HostConfig:
    Binds: ["/var/lib/etcd:/var/lib/rancher/etcd/", &config "/etc/kubernetes:/etc/kubernetes"]
- Name: /kube-apiserver
  Config:
    Image: &hyperkube rancher/hyperkube:v1.31.4-rancher1
    Entrypoint:
      - &script /opt/rke-tools/entrypoint.sh
      - kube-apiserver
      - --advertise-address=$ADDRESS
      - --api-audiences=unknown
      - --cloud-provider=
      - --encryption-provider-config=/etc/kubernetes/ssl/encryption.yaml
      - --etcd-prefix=/registry
      - --service-account-issuer=rke
      - --service-account-key-file=/etc/kubernetes/ssl/kube-service-account-token-key.pem
      - --service-account-signing-key-file=/etc/kubernetes/ssl/kube-service-account-token-key.pem
      - --service-cluster-ip-range=10.43.0.0/16
  HostConfig: {Binds: [*config, "/var/log/kube-audit:/var/log/kube-audit"]}
- Name: /kube-controller-manager
  Config:
    Image: *hyperkube
    Entrypoint: [*script, kube-controller-manager, --cluster-cidr=10.42.0.0/16]
    Cmd: [--use-service-account-credentials=true]
  HostConfig: {Binds: [*config]}
- Name: /kube-scheduler
  Config: {Image: *hyperkube, Entrypoint: [*script, kube-scheduler, --leader-elect=true]}
  HostConfig: {Binds: [*config]}
- Name: /kubelet
  Config:
    Image: *hyperkube
    Env: [RKE_KUBELET_CRIDOCKERD=true]
    Entrypoint:
      - *script
      - kubelet
      - --container-runtime-endpoint=unix:///var/run/cri-dockerd.sock
      - --hostname-override=$NAME
      - --root-dir=/var/lib/kubelet
  HostConfig: {Binds: ["/var/lib/kubelet:/var/lib/kubelet:shared", *config, "/etc:/host/etc:ro"]}
- Name: /kube-proxy
  Config: {Image: *hyperkube, Entrypoint: [*script, kube-proxy, --hostname-override=$NAME]}
  HostConfig: {Binds: [*config, "/run:/run"]}
- Name: /service-sidekick
  Config: {Image: &tools "rancher/rke-tools:v0.1.111", Entrypoint: [/bin/bash]}
- Name: /etcd-rolling-snapshots
  Config: {Image: *tools, Cmd: [/opt/rke-tools/rke-etcd-backup, etcd-backup, save, --creation=12h, --retention=72h]}
  HostConfig: {Binds: [*config, "/opt/rke/etcd-snapshots/:/backup"]}
- Name: /k8s_POD_kube-flannel-x7k2p_kube-system_00000000-0000-4000-8000-000000000001_0
  Config: {Image: "rancher/mirrored-pause:3.7", Entrypoint: [/pause]}
