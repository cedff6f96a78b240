#!/usr/bin/env python3
"""Prints internal/pure/config/flags.txt: the flags, admission plugins and feature gates of each supported minor.

    flags.py [DIRECTORY...]

Each directory is laid out like the lab's cache, which is always read: kubernetes/vX.Y.Z/bin and etcd/vX.Y.Z.
Kubernetes' programs log their whole flag set at start, hidden flags included. etcd is asked about each candidate.

Programs of a minor's newest patch are seldom at hand. The nearest ones then answer, and the newest patch's source
settles what they disagree on. In doubt a name is listed, since one that is missing makes rke refuse a good file.
"""

import collections
import functools
import json
import os
import pathlib
import re
import subprocess
import sys
import tempfile

RELEASES = pathlib.Path(__file__).resolve().parents[2] / "internal/pure/config/releases.go"
CACHES = [pathlib.Path(d) for d in [os.environ.get("LAB_CACHE", "/var/cache/rke-lab"), *sys.argv[1:]]]

# With this flag a program exits just after it has logged its flags, before it touches the machine.
PROGRAMS = {
    "kube-apiserver": "--service-cluster-ip-range=none",
    "kube-controller-manager": "--controllers=none",
    "kube-scheduler": "--secure-port=-1",
    "kube-proxy": "--oom-score-adj=5000",
    "kubelet": "--max-pods=-1",
}
PLUGINS, GATES = "admission-plugins", "feature-gates"

# The modules beside k8s.io/kubernetes that define flags or gates.
LIBRARIES = re.compile(
    r"^\s*(k8s\.io/(?:apiserver|apiextensions-apiserver|client-go|cloud-provider|component-base|controller-manager|"
    r"kube-aggregator|legacy-cloud-providers|klog/v2)|github\.com/google/cadvisor(?:/lib)?) (v\S+)", re.M)
OTHER_PROGRAMS = re.compile(r"^(test|hack|cluster|build|cmd/(?!kube-|kubelet))|(^|/)(testing|testdata|examples?)/")
DEFINITIONS = {
    "flags": re.compile(r'\b(?:fs|flags?|pflag)\.\w*VarP?\([^"\n]*"([a-z][\w-]*)",'),
    PLUGINS: re.compile(r'\bPluginName\s+(?:string\s+)?= "(\w+)"'),
    GATES: re.compile(r'\bFeature(?: = |\()"(\w+)"'),
}
TYPES = {"": "bool", "duration": "duration", "float": "float", "float32": "float", "int": "int", "int32": "int",
         "uint": "int", "uint16": "int", "uint32": "int"}


def run(*command):
    print(*command[:2], file=sys.stderr)
    with tempfile.TemporaryDirectory() as empty:
        return subprocess.run(command, cwd=empty, text=True, timeout=300, check=False,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout


def module(name):
    with tempfile.TemporaryDirectory() as outside:
        answer = subprocess.check_output(["go", "mod", "download", "-json", name], cwd=outside)
    return pathlib.Path(json.loads(answer)["Dir"])


def tag(version):
    return "v%d.%d.%d" % version


def prepared(kind):
    """Maps each minor to the version and directory of its newest prepared patch."""
    found = sorted((tuple(map(int, d.name[1:].split("."))), d) for cache in CACHES for d in cache.glob(kind + "/v*")
                   if re.fullmatch(r"v\d+\.\d+\.\d+", d.name))
    return {version[1]: (version, directory) for version, directory in found}


@functools.cache
def source(version):
    """Gives the words that a release has in quotes, and what it defines of each kind."""
    root = module("k8s.io/kubernetes@" + tag(version))
    roots = [root] + [module(name + "@" + (tag((0, *version[1:])) if wanted == "v0.0.0" else wanted))
                      for name, wanted in LIBRARIES.findall((root / "go.mod").read_text())]
    words, defined = set(), collections.defaultdict(set)
    for top in roots:
        for file in top.rglob("*.go"):
            if not file.name.endswith("_test.go") and not OTHER_PROGRAMS.search(str(file.relative_to(top))):
                text = file.read_text(errors="replace")
                words.update(word.replace("_", "-") for word in re.findall(r'"([\w-]+)"', text))
                for kind, pattern in DEFINITIONS.items():
                    defined[kind].update(name.replace("_", "-") for name in pattern.findall(text))
                if file.parent.name == "features":  # where a few gates are constants without a type
                    defined[GATES].update(re.findall(r'^\s*\w+\s+= "(\w+)"', text, re.M))
    return words, defined


@functools.cache
def ask(directory):
    """Gives {list: {name: type}} as one release's programs have it."""
    lists = {GATES: {}}
    for program, stop in PROGRAMS.items():
        path = directory / "bin" / program
        usage = run(path, "--help")
        types = dict(re.findall(r"^ +(?:-\w, )?--([\w-]+) ?(\S*)  ", usage, re.M))
        names = re.findall(r"\] FLAG: --([\w-]+)=", run(path, "--v=2", stop))
        if "feature-gates" not in names:
            sys.exit(f"{path} did not log its flags")
        lists[program] = {name: TYPES.get(types.get(name), "-") for name in names}
        lists[GATES].update(dict.fromkeys(re.findall(r"(\w+)=true\|false \(", usage), "-"))
        if program == "kube-apiserver":
            plugins = re.search(r"Comma-delimited list of admission plugins: ([\w, ]+)\.", usage)[1]
            lists[PLUGINS] = dict.fromkeys(plugins.split(", "), "-")
    return lists


def kubernetes(version, have):
    """Is ask for any release, from the programs of its minor, or else from those before and after it."""
    below, above = [m for m in have if m <= version[1]], [m for m in have if m >= version[1]]
    nearest = [have[m] for m in sorted({*sorted(below)[-1:], *sorted(above)[:1]})]
    words, defined = source(version)
    lists = collections.defaultdict(dict)
    for kind in [*PROGRAMS, PLUGINS]:
        for other, directory in nearest:
            for name, value in ask(directory)[kind].items():
                answers = [ask(d)[kind].get(name) for _, d in nearest]
                composed = name not in source(other)[0]
                if other[1] == version[1] or len(answers) > 1 and all(answers) or name in words or composed:
                    lists[kind][name] = value if set(answers) <= {value, None} else "-"
        # The source does not say which program a flag of its own belongs to.
        for name in defined[PLUGINS if kind == PLUGINS else "flags"]:
            if not any(name in source(other)[0] for other, _ in nearest):
                lists[kind].setdefault(name, "-")
    # No program lists its stable and deprecated gates.
    lists[GATES] = dict.fromkeys(defined[GATES] | {"AllAlpha", "AllBeta"}, "-")
    if version[1] in have:
        lists[GATES].update(ask(have[version[1]][1])[GATES])
    return lists, " and ".join(tag(other) for other, _ in nearest)


def etcd(version, directory):
    def complaint(flag, value):  # the second flag keeps etcd from starting
        return subprocess.run([directory / "etcd", f"--{flag}={value}", "--no-such-flag"], text=True, check=False,
                              capture_output=True).stderr.partition("\n")[0]

    root = module("go.etcd.io/etcd/server/v3@" + tag(version))
    text = "".join((root / package / "config.go").read_text() for package in ("etcdmain", "embed"))
    candidates = re.findall(r'"([a-z][a-z0-9.-]+)"', text)
    candidates += re.findall(r"--([a-z][a-z0-9-]+)", run(directory / "etcd", "--help"))
    flags = {}
    for name in sorted(set(candidates)):
        answer = complaint(name, "x")
        if answer.startswith("invalid boolean"):
            flags[name] = "bool"
        elif answer.endswith("parse error"):
            samples = {"1s": "duration", "0.5": "float", "1": "int"}
            flags[name] = next(kind for value, kind in samples.items() if "invalid" not in complaint(name, value))
        elif not answer.endswith("not defined: -" + name):
            flags[name] = "-"
    return flags


def main():
    releases = [tuple(map(int, v)) for v in re.findall(r"Version\{(\d), (\d+), (\d+)\}", RELEASES.read_text())]
    rows, origins = collections.defaultdict(list), []
    for version in releases:
        if version[0] == 1:
            lists, origin = kubernetes(version, prepared("kubernetes"))
        elif version[1] in prepared("etcd"):
            other, directory = prepared("etcd")[version[1]]
            lists, origin = {"etcd": etcd(other, directory)}, tag(other)
        else:
            sys.exit(f"run test/lab/prepare etcd {tag(version)}")
        origins.append(f"# {tag(version)}: from the programs of {origin}")
        for kind, names in lists.items():
            for name, value in names.items():
                rows[kind, name, value].append(version[1])
    print("# Written by `make flags`; do not edit. Columns: list, name, type of value, minors.", *origins, sep="\n")
    for row, minors in sorted(rows.items()):
        starts, ends = [m for m in minors if m - 1 not in minors], [m for m in minors if m + 1 not in minors]
        for first, last in zip(starts, ends):
            print(*row, f"{first}-{last}")


main()
