package pki

import (
	"bytes"
	"encoding/base64"
	"fmt"
)

// Server is one API server that a kubeconfig can point at.
type Server struct{ Name, URL string }

// Kubeconfig renders the administrator's kubeconfig. The context <clusterName> is current and points at the URL
// current; each server has a context <clusterName>-<name>. The layout is RKE1's, because scripts edit it with sed.
func Kubeconfig(clusterName string, servers []Server, current string, b Bundle) []byte {
	targets := []Server{{Name: clusterName, URL: current}}
	for _, s := range servers {
		targets = append(targets, Server{Name: clusterName + "-" + s.Name, URL: s.URL})
	}
	embed := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	user, trust := AdminName+"-"+clusterName, embed(b.Kube.Trust())

	// Go's quoting is also valid as YAML's double-quoted style.
	var out bytes.Buffer
	out.WriteString("apiVersion: v1\nkind: Config\nclusters:\n")
	for _, t := range targets {
		fmt.Fprintf(&out, "- cluster:\n    certificate-authority-data: %s\n", trust)
		fmt.Fprintf(&out, "    server: %q\n  name: %q\n", t.URL, t.Name)
	}
	out.WriteString("contexts:\n")
	for _, t := range targets {
		fmt.Fprintf(&out, "- context:\n    cluster: %q\n    user: %q\n  name: %[1]q\n", t.Name, user)
	}
	fmt.Fprintf(&out, "current-context: %q\nusers:\n- name: %q\n  user:\n", clusterName, user)
	fmt.Fprintf(&out, "    client-certificate-data: %s\n", embed(b.Admin.Cert))
	fmt.Fprintf(&out, "    client-key-data: %s\n", embed(b.Admin.Key))
	return out.Bytes()
}
