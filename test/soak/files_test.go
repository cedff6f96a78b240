//go:build soak

package soak

import (
	"fmt"
	"strings"
	"testing"

	"rke/test/harness"
)

const (
	loginFile = "/etc/kubernetes/login.yaml"
	// No bind leads to this one.
	hookCA = "/srv/login/ca.pem"
)

var loginSettings = harness.NoPods + `files:
  - {path: ` + loginFile + `, content: {from_file: login.yaml}, roles: [controlplane]}
  - {path: ` + hookCA + `, content: {from_file: ca.pem}, mode: 0644, roles: [controlplane]}
  - {path: "/etc/it's $(one)", content: "kept as written\n", nodes: [node2]}
` + harness.WebhookSettings(hookCA) + `services: {kube-api: {extra_args: {authentication-config: ` + loginFile + `}}}
`

const authenticationConfig = `apiVersion: apiserver.config.k8s.io/v1
kind: AuthenticationConfiguration
jwt:
  - issuer: {url: "` + harness.IdentityURL + `", audiences: [kubernetes], certificateAuthority: %q}
    claimMappings: {username: {claim: sub, prefix: %q}}
`

func TestFilesCarryAnOIDCLoginThroughAWipe(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 2)
	identity, c := lab.StartIdentityProvider(t), lab.Workspace(t)
	setPrefix := func(prefix string) {
		c.WriteFile(t, "login.yaml", fmt.Sprintf(authenticationConfig, identity.CA, prefix))
	}
	checkLogins := func(user string, hosts ...int) {
		t.Helper()
		users := map[string]string{identity.IDToken(t, "", ""): user, harness.WebhookToken: "hooked"}
		for _, host := range hosts {
			for token, want := range users {
				lab.Kube("/dev/null").Via(host).AwaitKubectl(t, want, "auth", "whoami", "--token", token,
					"--certificate-authority", c.Path("cluster-ca.pem"))
			}
		}
	}
	setPrefix("oidc:")
	c.WriteFile(t, "ca.pem", identity.CA)
	c.Configure(t, harness.Config{
		Nodes: append(harness.Nodes(harness.AllRoles, 1), harness.Nodes(harness.ControlPlane, 2)...),
		Extra: loginSettings,
	})
	c.Up(t)
	c.WriteFile(t, "cluster-ca.pem", c.Record(t).Keys.Kube.Signer.Cert)
	checkLogins("oidc:ada", 1, 2)

	lab.Host(2).Wipe(t)
	c.UpAsPlanned(t)
	checkLogins("oidc:ada", 2)
	got := lab.Host(2).Shell(t, `cat /etc/it\'s*; stat -c %a /etc/it\'s* `+hookCA)
	if got != "kept as written\n600\n644" {
		t.Errorf("the content and the modes are %q", got)
	}

	// A broken file gets no further than the first host, however often it is tried.
	good := c.ReadFile(t, "login.yaml")
	c.WriteFile(t, "login.yaml", good+"nonsense: true\n")
	for range 2 {
		c.Try(t, "up").MustFail(t, "kube-apiserver on node1")
		if lab.Host(2).ReadFile(t, loginFile) != good {
			t.Fatal("the broken file reached the second host")
		}
	}
	checkLogins("oidc:ada", 2)

	before := c.Containers(t)
	setPrefix("staff:")
	lab.Host(2).Shell(t, `echo edited >"/etc/it's \$(one)"`)
	output := c.Up(t).Says(t, "Write /etc/it's $(one) on node2").Output
	checkLogins("staff:ada", 1, 2)
	before.CheckKept(t, c.Containers(t), "etcd", "kubelet", "kube-proxy", "containerd")
	c.RKE(t, "plan", "--detailed-exitcode")
	if strings.Contains(output+c.ReadFile(t, "cluster.rkestate"), "claimMappings") {
		t.Error("a file's content is in the log or the state")
	}

	c.RKE(t, "remove", "--force")
	lab.Host(2).CheckRemoved(t)
	if left := lab.Host(2).Shell(t, `ls /etc/it\'s* `+hookCA+` 2>/dev/null || true`); left != "" {
		t.Errorf("remove left %s", left)
	}
}
