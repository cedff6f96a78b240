package plan_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"rke/internal/plan"
	"rke/internal/pure/machine"
)

const loginFiles = `[{path: /etc/kubernetes/ca.pem, content: CONTENT, roles: [controlplane]},
	{path: /etc/motd, content: CONTENT}]`

func (o *operator) setFiles(content string) {
	o.file.set("files", strings.ReplaceAll(strings.ReplaceAll(loginFiles, "\t", ""), "CONTENT", content))
	o.file.args["kube-api"] = "oidc-issuer-url: 'https://id.test', oidc-client-id: k, " +
		"oidc-ca-file: /etc/kubernetes/ca.pem"
}

func (o *operator) holders(path, content string) (hosts []string) {
	for _, h := range o.servers {
		if file, ok := h.files[path]; ok && string(file.Content) == content {
			hosts = append(hosts, h.name)
		}
	}
	return hosts
}

func (o *operator) expectHolders(path, content string, want ...string) {
	if got := o.holders(path, content); !slices.Equal(got, want) {
		o.fail("%q have %s as %q, and %q should", got, path, content, want)
	}
}

func TestFilesRestartOnlyWhatNamesThem(t *testing.T) {
	t.Parallel()
	o := withCluster(t, three+" n4:w")
	o.setFiles("old")
	o.mustFinish(faults{})
	o.setFiles("new")
	for _, s := range o.mustFinish(faults{}).changes {
		if s.Kind == plan.Start && s.Name != machine.APIServer && s.Name != machine.ControllerManager {
			o.fail("%s does not read the file", o.name(s))
		}
	}
	o.expectHolders("/etc/kubernetes/ca.pem", "new", "n1", "n2", "n3")
	o.expectHolders("/etc/motd", "new", "n1", "n2", "n3", "n4")
}

func TestAFileThatBreaksItsReaderStopsAtTheFirstHost(t *testing.T) {
	t.Parallel()
	o := withCluster(t, three)
	o.setFiles("old")
	o.mustFinish(faults{})
	o.setFiles("new")
	o.server("n1").cannotRun = machine.APIServer
	for range 2 {
		if o.up(faults{}).done() {
			o.fail("the run should have failed")
		}
		o.expectHolders("/etc/kubernetes/ca.pem", "new", "n1")
	}
}

func TestOnlyFilesThatRKECreatedAndNothingNamesAreDeleted(t *testing.T) {
	t.Parallel()
	o := withCluster(t, "n1:ecw n2:w")
	n2 := o.server("n2")
	n2.files = maps.Clone(n2.files)
	n2.files["/etc/motd"] = machine.File{Content: []byte("the host's own"), Mode: 0o644}
	o.setFiles("ours")
	o.mustFinish(faults{})

	before := o.containerIDs()
	o.file.set("files", "[]")
	if o.mustFinish(faults{}); !maps.Equal(before, o.containerIDs()) {
		o.fail("something restarted")
	}
	o.expectHolders("/etc/motd", "ours", "n2")
	o.expectHolders("/etc/kubernetes/ca.pem", "ours", "n1")

	o.file.args["kube-api"] = ""
	o.mustFinish(faults{})
	o.expectHolders("/etc/kubernetes/ca.pem", "ours")
}

func TestAnUnlistedDropInGoesBeforeItsReaderRestarts(t *testing.T) {
	t.Parallel()
	o := withCluster(t, "n1:ecw")
	o.file.args["kubelet"] = "config-dir: /etc/kubelet.d"
	o.file.set("files", "[{path: /etc/kubelet.d/a.conf, content: a}]")
	o.mustFinish(faults{})
	o.file.set("files", "[]")
	o.mustFinish(faults{})
	if _, read := o.server("n1").containers[machine.Kubelet].files["/etc/kubelet.d/a.conf"]; read {
		o.fail("the kubelet runs with the file")
	}
}
