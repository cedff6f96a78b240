"""What each stand-in image holds.

A stand-in has the real program at the path where the public image has it, and no more tools
than the public image: what has no shell there has none here.
"""
import functools
import os
import re
import subprocess
import sys
from pathlib import Path

CACHE = Path(os.environ.get("LAB_CACHE", "/var/cache/rke-lab"))
ROOT = CACHE / "rootfs"
SCRIPTS = Path(__file__).resolve().parent / "image-scripts"
COMPONENTS = ("kubelet", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy")

# Path in the image -> a file to copy (Path), its content (bytes), a link target (str) or a directory (None).
Files = dict[str, Path | bytes | str | None]
Json = dict[str, object]
Image = tuple[Files, Json]  # with its run configuration


class Setuid(bytes):
    """The content of a program that runs as its owner."""


BASE: Files = {
    "bin": "usr/bin", "sbin": "usr/sbin", "lib": "usr/lib", "lib64": "usr/lib64",
    "tmp": None, "run": None, "var/run": "../run", "usr/bin": None, "usr/sbin": None,
    "etc/passwd": b"root:x:0:0::/root:/bin/sh\nnginx:x:101:101::/:/bin/false\n"
                  b"nonroot:x:65532:65532::/:/bin/false\nnobody:x:65534:65534::/:/bin/false\n",
    "etc/group": b"root:x:0:\nnginx:x:101:\nnonroot:x:65532:\nnogroup:x:65534:\n",
    "etc/ssl/certs/ca-certificates.crt": ROOT / "etc/ssl/certs/ca-certificates.crt",
}


@functools.cache
def in_root(*command: str, root: Path = ROOT) -> str:
    return subprocess.run(["chroot", root, *command], capture_output=True, text=True).stdout


def debian(*patterns: str, root: Path = ROOT) -> Files:
    """The host root's files that match, with the libraries they load."""
    paths = ["/" + str(p.relative_to(root)) for pattern in patterns for p in root.glob(pattern)]
    paths += set(re.findall(r"\s(/\S+) \(0x", in_root("ldd", *paths, root=root)))
    targets = in_root("realpath", *paths, root=root).split()
    return {re.sub(r"^/(usr/)?", "usr/", path): root / target[1:] for path, target in zip(paths, targets)}


def programs(names: str, root: Path = ROOT) -> Files:
    return debian(*(f"usr/{directory}/{name}" for name in names.split() for directory in ("bin", "sbin")), root=root)


def prepared(path: str, step: str = "") -> Path:
    """A result of `prepare`, which cannot be run from here: the lab has no way out."""
    if not (CACHE / path).exists():
        sys.exit(f"publish: {CACHE / path} is missing; run test/lab/prepare {step}")
    return CACHE / path


def built(path: str, step: str = "") -> Files:
    return {path: prepared(f"bin/{Path(path).name}", step)}


def script(name: str) -> bytes:
    return (SCRIPTS / name).read_bytes()


def libc(root: Path = ROOT) -> Files:
    return debian(*(f"usr/lib/*/{name}" for name in ("libresolv.so.2", "libpthread.so.0", "libdl.so.2")), root=root)


def busybox() -> Files:
    applets: Files = {f"usr/bin/{name}": "busybox" for name in in_root("busybox", "--list").split()}
    # Debian's build leaves out these five applets of the public one, whose sync takes no file names.
    missing = programs("flock mountpoint pgrep pkill") | {"usr/bin/fsync": ROOT / "usr/bin/sync"}
    plain_sync: Files = {"usr/bin/sync": b"#!/bin/sh\nexec fsync\n"}
    return applets | libc() | built("usr/bin/busybox") | missing | plain_sync


def iptables(root: Path = ROOT) -> Files:
    """Both backends, laid out as Debian's alternatives, with nft chosen."""
    files = debian("usr/sbin/xtables-*-multi", "usr/lib/*/xtables/*", root=root)
    for family in ("iptables", "ip6tables"):
        for suffix in ("", "-save", "-restore"):
            files[f"usr/sbin/{family}{suffix}"] = f"/etc/alternatives/{family}{suffix}"
            files[f"etc/alternatives/{family}{suffix}"] = f"/usr/sbin/{family}-nft{suffix}"
            files |= {f"usr/sbin/{family}-{mode}{suffix}": f"xtables-{mode}-multi" for mode in ("legacy", "nft")}
    return files


def wrapped_iptables() -> Files:
    """The same, behind a script that follows the kubelet's choice."""
    names = [family + suffix for family in ("iptables", "ip6tables") for suffix in ("", "-save", "-restore")]
    links: Files = {f"usr/sbin/{name}": "iptables-wrapper" for name in names}
    return iptables() | links | {"usr/sbin/iptables-wrapper": script("iptables-wrapper.sh")}


def cni_plugins(directory: str) -> Files:
    return {f"{directory}/{plugin.name}": plugin for plugin in (ROOT / "usr/lib/cni").iterdir()}


def component(name: str, tag: str) -> Files:
    version = tag.split("-")[0]
    return libc() | {f"usr/local/bin/{name}": prepared(f"kubernetes/{version}/bin/{name}", f"kubernetes {version}")}


def control_plane(name: str, tag: str) -> Image:
    """The public images have a log wrapper as their entrypoint, or none: callers must name the program."""
    return component(name, tag), {"Entrypoint": ["/go-runner"]}


def kube_proxy(tag: str) -> Image:
    files, run = control_plane("kube-proxy", tag)
    files |= wrapped_iptables() | programs("sh cat chmod grep ln rm sleep wc ipset nft modprobe")
    # From its distroless base. Without it nft lists protocols by number, and a restarted kube-proxy deletes its rules.
    files["etc/protocols"] = ROOT / "etc/protocols"
    if int(tag.split(".")[1]) < 32:  # later releases neither need nor hold it
        files |= programs("conntrack")
    return files, run


def kubelet(tag: str) -> Image:
    """What every release of the slim image has, and some of what the fat one adds."""
    coreutils = [Path(p).name for p in in_root("dpkg", "-L", "coreutils").split() if p.startswith("/usr/bin/")]
    names = " ".join(coreutils).replace("[", "[[]")
    names += " sh grep sed tar find xargs mount umount mountpoint findmnt losetup blkid nsenter unshare flock"
    root, files = ROOT, component("kubelet", tag)
    if tag.endswith("-fat"):
        root = prepared("volume-rootfs", "volumes")
        names += " bash ip ethtool socat sysctl pgrep mount.nfs mkfs.ext4 fsck fsck.ext4"
        files |= {f"etc/{name}": root / "etc" / name for name in ("mke2fs.conf", "netconfig", "protocols", "services")}
    files |= libc(root) | iptables(root) | programs(names, root)
    return files, {"Entrypoint": ["/usr/local/bin/kubelet"]}


def etcd(tag: str) -> Image:
    version = "v" + tag.lstrip("v").removesuffix("-0")
    tools = ("etcd", "etcdctl", "etcdutl")
    files: Files = {f"usr/local/bin/{tool}": prepared(f"etcd/{version}/{tool}", f"etcd {version}") for tool in tools}
    return files, {"Cmd": ["/usr/local/bin/etcd"]}


def nginx() -> Image:
    real = debian("usr/sbin/nginx", "usr/lib/nginx/modules/ngx_stream_module.so")
    files = busybox() | real | {"usr/sbin/nginx-debian": real["usr/sbin/nginx"], "usr/sbin/nginx": script("nginx.sh")}
    files |= {"var/log/nginx": None, "var/lib/nginx": None, "etc/nginx": None}
    return files, {"Cmd": ["nginx", "-g", "daemon off;"], "StopSignal": "SIGQUIT"}


def flannel() -> Image:
    files = busybox() | wrapped_iptables() | programs("ip nft")
    files |= built("opt/bin/flanneld") | built("opt/bin/install-conf")
    return files, {"Entrypoint": ["/opt/bin/flanneld"]}


def hardened_cni_plugins() -> Image:
    files = busybox() | cni_plugins("opt/cni/bin") | built("opt/cni/bin/flannel")
    return files | {"install-cnis.sh": script("install-cnis.sh")}, {"Entrypoint": ["/install-cnis.sh"]}


def kube_router() -> Image:
    files = busybox() | wrapped_iptables() | programs("ip ipset nft conntrack") | cni_plugins("usr/libexec/cni")
    return files | built("usr/local/bin/kube-router"), {"Entrypoint": ["/usr/local/bin/kube-router"]}


def traefik() -> Image:
    files = busybox() | built("usr/local/bin/traefik", "addons") | {"entrypoint.sh": script("traefik.sh")}
    return files, {"Entrypoint": ["/entrypoint.sh"], "Cmd": ["traefik"]}


def docker_in_docker() -> Image:
    """Debian's Docker, where the public image keeps its static one."""
    names = "docker dockerd docker-init docker-proxy containerd containerd-shim-runc-v2 ctr runc"
    engine = {re.sub(r"^usr/s?bin/", "usr/local/bin/", path): source for path, source in programs(names).items()}
    files = busybox() | iptables() | engine | {"usr/local/bin/dockerd-entrypoint.sh": script("dockerd-entrypoint.sh")}
    files |= {"etc/group": b"root:x:0:\ndocker:x:2375:\n", "etc/os-release": b'ID=alpine\nPRETTY_NAME="Alpine Linux"\n'}
    run: Json = {"Entrypoint": ["dockerd-entrypoint.sh"], "Volumes": {"/var/lib/docker": {}},
                 "ExposedPorts": {"2375/tcp": {}, "2376/tcp": {}}}
    return files, run


def stand_in(name: str, tag: str) -> Image | None:
    """The image with this last name."""
    match name:
        case "kube-apiserver" | "kube-controller-manager" | "kube-scheduler":
            return control_plane(name, tag)
        case "kube-proxy":
            return kube_proxy(tag)
        case "kubelet":
            return kubelet(tag)
        case "etcd":
            return etcd(tag)
        case "pause":
            return built("pause"), {"Entrypoint": ["/pause"], "User": "65535:65535"}
        case "coredns":
            return built("coredns"), {"Entrypoint": ["/coredns"], "User": "nonroot:nonroot"}
        case "metrics-server":
            return built("metrics-server", "addons"), {"Entrypoint": ["/metrics-server"], "User": "65534"}
        case "busybox" | "alpine":
            return busybox(), {"Cmd": ["sh"]}
        case "nginx":
            return nginx()
        case "flannel":
            return flannel()
        case "flannel-cni-plugin":
            return busybox() | built("flannel"), {}
        case "hardened-cni-plugins":
            return hardened_cni_plugins()
        case "kube-router":
            return kube_router()
        case "traefik":
            return traefik()
        case _ if name.startswith("cert-manager-"):
            program = name.removeprefix("cert-manager-")
            files: Files = {f"app/cmd/{program}/{program}": prepared("bin/cert-manager", "charts")}
            return files, {"Entrypoint": [f"/app/cmd/{program}/{program}"], "User": "1000"}
        case "docker" if "dind" in tag:
            return docker_in_docker()
    return None
