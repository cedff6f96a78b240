"""Stand-ins for the images of upstream's end-to-end tests, after their Dockerfiles in test/images."""
import os
from pathlib import Path

from standins import BASE, Files, Image, Setuid, busybox, debian, nginx, prepared, programs

NGINX_CONF = b"events {}\nhttp { access_log /dev/stdout; server { listen 80; root /usr/share/nginx/html; } }\n"


def upstream(path: str) -> Path:
    """A result of compiling the tests of the version that CONFORMANCE names."""
    version = os.environ["CONFORMANCE"]
    return prepared(f"conformance/{version}/{path}", f"conformance {version}")


def tools(names: str) -> Files:
    root = prepared("tools-rootfs", "conformance")
    # dig loads these by itself.
    return programs(names, root) | debian("usr/lib/*/libnss_*.so.2", root=root)


def agnhost() -> Files:
    """Alpine's BusyBox and packages are Debian's here."""
    passwd, group = BASE["etc/passwd"], BASE["etc/group"]
    assert isinstance(passwd, bytes) and isinstance(group, bytes)
    files = busybox() | tools("dig nslookup host curl nc.openbsd ip ss bash socat nsenter findmnt getent")
    files |= {f"localhost.{kind}": upstream(f"files/agnhost/porter/localhost.{kind}") for kind in ("crt", "key")}
    return files | {
        "agnhost": upstream("agnhost"), "agnhost-2": "agnhost", "uploads": None, "usr/bin/nc": "nc.openbsd",
        "usr/sbin/ip": "../bin/ip", "etc/os-release": b'ID=alpine\nNAME="Alpine Linux"\n',
        "etc/passwd": passwd + b"user-defined-in-image:x:1000:1000::/:/bin/sh\n",
        "etc/group": group + b"user-defined-in-image:x:1000:\ngroup-defined-in-image:x:50000:user-defined-in-image\n",
    }


def test_image(name: str) -> Image | None:
    match name:
        case "agnhost":
            return agnhost(), {"Entrypoint": ["/agnhost"], "Cmd": ["pause"]}
        case "kitten" | "nautilus":
            pages: Files = {page.name: page for page in upstream(f"files/{name}/html").iterdir()}
            return agnhost() | pages, {"Entrypoint": ["/agnhost"], "Cmd": ["test-webserver"]}
        case "nginx":
            files, run = nginx()
            pages = {"etc/nginx/nginx.conf": NGINX_CONF, "usr/share/nginx/html/index.html": b"Welcome to nginx!\n"}
            return files | pages, run
        case "glibc-dns-testing":
            return busybox() | tools("dig nslookup host bash getent hostname"), {"Cmd": ["bash"]}
        case "nonewprivs":
            return busybox() | {"usr/local/bin/nnp": Setuid(upstream("nonewprivs").read_bytes())}, {"Cmd": ["nnp"]}
        case "nonroot":
            return busybox(), {"Cmd": ["sh"], "User": "1234"}
        case "sample-apiserver":
            return busybox() | {name: upstream(name)}, {"Entrypoint": ["/sample-apiserver"]}
    return None
