"""Stand-ins for the images of a cluster that RKE1 built, for tests of the takeover."""
from standins import (COMPONENTS, Files, Image, built, busybox, component, flannel, hardened_cni_plugins, kube_proxy,
                      kubelet, nginx, programs, script)


def hyperkube(tag: str) -> Image:
    files = kubelet(tag)[0] | kube_proxy(tag)[0] | programs("bash ip")
    for name in COMPONENTS:
        files |= component(name, tag)
    return files, {}


def tools() -> Image:
    """The scheduled backup only idles, and docker-cri takes the place of cri-dockerd."""
    files: Files = nginx()[0] | programs("bash") | built("pause") | built("opt/rke-tools/docker-cri", "rke1") | {
        "opt/rke-tools/entrypoint.sh": script("rke1-entrypoint.sh"),
        "opt/rke-tools/rke-etcd-backup": b"#!/bin/sh\nexec /pause\n",
        "usr/bin/nginx-proxy": script("rke1-nginx-proxy.sh"),
    }
    return files, {"Volumes": {"/opt/rke-tools": {}}}


def rke1_stand_in(name: str, tag: str) -> Image | None:
    """The image with this last name."""
    match name:
        case "hyperkube":
            return hyperkube(tag)
        case "rke-tools":
            return tools()
        case "mirrored-coreos-etcd":  # Debian 13 has 3.5.16, RKE1's last
            etcd = programs("etcd etcdctl etcdutl")
            return {path.replace("usr/bin/", "usr/local/bin/"): source for path, source in etcd.items()}, {}
        case "mirrored-pause":
            return built("pause"), {"Entrypoint": ["/pause"], "User": "65535:65535"}
        case "mirrored-coredns-coredns":
            return built("coredns"), {"Entrypoint": ["/coredns"]}
        case "mirrored-flannel-flannel":
            return flannel()
        case "flannel-cni":
            return hardened_cni_plugins()[0] | built("pause") | {"install-cni.sh": script("rke1-install-cni.sh")}, {}
        case "mirrored-cluster-proportional-autoscaler":
            return busybox() | built("pause") | {"cluster-proportional-autoscaler": script("rke1-autoscaler.sh")}, {}
    return None
