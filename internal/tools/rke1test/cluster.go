package rke1test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/yaml"
)

type host struct{ name, address string }

func hosts() []host {
	return []host{{"node1", "192.0.2.11"}, {"node2", "192.0.2.12"}, {"node3", "192.0.2.13"}}
}

func (h host) etcdPair() string { return "kube-etcd-" + strings.ReplaceAll(h.address, ".", "-") }

func (h host) node(roles ...string) object {
	return object{
		"address": h.address, "internalAddress": h.address, "hostnameOverride": h.name,
		"role": roles, "user": "deploy", "port": "22", "sshKeyPath": "~/.ssh/id_rsa",
	}
}

type object = map[string]any

// ownCluster gives the files that a Cluster reads.
var ownCluster = sync.OnceValue(func() map[string][]byte {
	s := newSecrets()
	files := map[string][]byte{"cluster.yml": read("cluster/cluster.yml")}
	var nodes []object
	for _, h := range hosts() {
		nodes = append(nodes, h.node("etcd", "controlplane", "worker"))
		files[h.name+"/containers.json"] = containers(h)
		files[h.name+"/etc-kubernetes.tar.gz"] = hostFiles(s)
	}
	worker := host{"node4", "192.0.2.14"}.node("worker")
	files["cluster.rkestate"] = state(s, nodes)
	files["with-worker/cluster.rkestate"] = state(s, append(slices.Clip(nodes), worker))
	files["fixture.zip"] = snapshot(s, files["cluster.rkestate"])
	return files
})

func state(s secrets, nodes []object) []byte {
	var config object
	check(yaml.Unmarshal(read("cluster/state.yaml"), &config))
	config["nodes"] = nodes
	bundle := object{}
	for name, p := range s.pairs {
		stem := "/etc/kubernetes/ssl/" + name
		bundle[name] = object{
			"name": name, "commonName": p.cert.Subject.CommonName, "config": "",
			"certificatePEM": string(p.certPEM()), "path": stem + ".pem",
			"keyPEM": string(p.keyPEM()), "keyPath": stem + "-key.pem",
		}
	}
	section := object{"rkeConfig": config, "certificatesBundle": bundle, "encryptionConfig": s.encryptionConfig()}
	return must(json.MarshalIndent(object{"desiredState": section, "currentState": section}, "", "  "))
}

func containers(h host) []byte {
	fill := strings.NewReplacer("$NAME", h.name, "$ADDRESS", h.address, "$ETCD_PAIR", h.etcdPair())
	return must(yaml.YAMLToJSON([]byte(fill.Replace(string(read("cluster/containers.yaml"))))))
}

func hostFiles(s secrets) []byte {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	add := func(name string, content []byte) {
		header := tar.Header{Name: "etc/kubernetes/ssl/" + name, Mode: 0o600, Size: int64(len(content))}
		check(archive.WriteHeader(&header))
		must(archive.Write(content))
	}
	add("encryption.yaml", []byte(s.encryptionConfig()))
	for name, p := range s.pairs {
		if name != "kube-admin" { // it stays on the operator's machine
			add(name+".pem", p.certPEM())
			add(name+"-key.pem", p.keyPEM())
		}
	}
	check(archive.Close())
	check(zipped.Close())
	return packed.Bytes()
}
