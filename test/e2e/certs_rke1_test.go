//go:build e2e

package e2e

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"rke/internal/tools/shareddir"
	"rke/test/harness"
)

// Only one of the cluster's three hosts is there, and it has RKE1's files but runs nothing.
func checkCertCommandsOnRKE1(t *testing.T, lab *harness.Lab) {
	fixture := shareddir.Path(t, "rke1-fixture")
	c := lab.Workspace(t)
	c.CopyIn(t, filepath.Join(fixture, "cluster.yml"), filepath.Join(fixture, "cluster.rkestate"), lab.SSHKey())
	lab.Host(1).UnpackRKE1(t, fixture)
	state := c.ReadFile(t, "cluster.rkestate")

	table := c.Try(t, "cert", "list").MustFail(t, "node2 (10.77.0.12) was not read").Stdout
	for _, row := range []string{
		`\(state\) +kube-ca`, `\(state\) +kube-admin`, "node1 +kube-apiserver", "node1 +kube-etcd-10-77-0-11",
		"node1 +kube-node",
	} {
		if !regexp.MustCompile(`(?m)^` + row + ` +20\d\d-`).MatchString(table) {
			t.Errorf("no row like %q", row)
		}
	}
	if strings.Contains(table, "service-account") {
		t.Error("the service accounts' certificate is listed, whose dates mean nothing")
	}
	c.Try(t, "cert", "rotate", "--ssh-wait=0s").MustFail(t, "--adopt")
	if c.ReadFile(t, "cluster.rkestate") != state || len(lab.Containers(t, 1)) > 0 {
		t.Error("the state file or the host was changed")
	}
}
