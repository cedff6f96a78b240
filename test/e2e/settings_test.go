//go:build e2e

package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rke/test/harness"
)

const settingsPrefix = "/opt/cluster"

var manySettings = harness.NoPods + `prefix_path: ` + settingsPrefix + `
cloud_provider: {name: external, customCloudProvider: "[Global]\nzone = $(lab)\n"}
files: [{path: ` + identityCA + `, content: {from_file: identity-ca.pem}}]
` + harness.WebhookSettings(identityCA) + `services:
  etcd: {uid: 52034, gid: 52035}
  kube-api:
    pod_security_configuration: restricted
    audit_log:
      enabled: true
      configuration:
        policy:
          rules: [{level: Request, verbs: [create], namespaces: [default], resources: [{resources: [configmaps]}]}]
    event_rate_limit: {enabled: true, configuration: {limits: [{type: Namespace, qps: 1, burst: 2}]}}
    extra_args: {oidc-issuer-url: "` + harness.IdentityURL + `", oidc-client-id: kubernetes,
      oidc-ca-file: ` + identityCA + `, oidc-username-prefix: "oidc:"}
    extra_args_array: {oidc-required-claim: [team=blue, site=lab]}
`

func TestManySettings(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 1)
	identity := identityProvider{lab.StartIdentityProvider(t)}
	c := lab.Workspace(t)
	c.WriteFile(t, "identity-ca.pem", identity.CA)
	c.Configure(t, harness.AllRolesOn(manySettings, 1))
	c.Up(t, "--init").Says(t, "Successfully Deployed state file")
	if made := c.Containers(t); len(made) > 0 {
		t.Fatalf("--init started %v", made)
	}
	keys := c.Record(t).Keys
	c.Up(t)
	if lab.Host(1).ReadFile(t, settingsPrefix+"/etc/kubernetes/ssl/kube-ca.pem") != keys.Kube.Signer.Cert {
		t.Error("up did not use the CA that --init made")
	}
	for _, scenario := range []struct {
		name string
		run  func(*testing.T, *harness.Cluster)
	}{
		{"prefix_path and etcd's owner", checkPrefixAndOwner},
		{"audit log", checkAuditLog},
		{"Pod Security", checkPodSecurity},
		{"event rate limit", checkEventRateLimit},
		{"webhook and OIDC", identity.checkLogins},
		{"service-account tokens", checkServiceAccountTokens},
		{"cloud provider", checkCloudProvider},
		{"refusals", checkRefusedSettings},
		{"leaves near their end", checkLeafRenewal},
		{"every leaf expired", checkRotationOfExpiredLeaves},
		{"encryption", checkEncryptionChanges},
		{"anonymous requests", checkAnonymousRequests},
	} {
		t.Run(scenario.name, func(t *testing.T) { scenario.run(t, c) })
	}
}

func checkPrefixAndOwner(t *testing.T, c *harness.Cluster) {
	host := c.Lab.Host(1)
	owners := host.Shell(t, "stat -c %u:%g "+settingsPrefix+
		`/var/lib/etcd/member/snap/db "/proc/$(docker inspect -f '{{.State.Pid}}' etcd)"`)
	if owners != "52034:52035\n52034:52035" {
		t.Errorf("etcd's data and process belong to %q", owners)
	}
	const list = "ls -d /var/lib/etcd/member /etc/kubernetes/ssl /var/lib/kubelet/pods 2>/dev/null || true"
	if stray := host.Shell(t, list); stray != "" {
		t.Errorf("outside the prefix: %s", stray)
	}
}

func checkAuditLog(t *testing.T, c *harness.Cluster) {
	c.Kubectl(t, "create", "configmap", "audited", "--from-literal=body=in-the-log")
	const log = settingsPrefix + "/var/log/kube-audit/audit-log.json"
	c.Lab.Host(1).Await(t, "the audit log", "grep", "-q", "in-the-log", log)
}

func checkPodSecurity(t *testing.T, c *harness.Cluster) {
	run := []string{"run", "root", "--image", harness.Busybox, "--dry-run=server", "--namespace"}
	harness.Run(t, c.KubectlCommand(append(run, c.Namespace(t))...)).MustFail(t, `violates PodSecurity "restricted`)
	c.AwaitKubectl(t, "created", append(run, "kube-system")...)
}

func checkEventRateLimit(t *testing.T, c *harness.Cluster) {
	api := c.Clientset(t).CoreV1().RESTClient()
	for i := range 100 {
		event := &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{GenerateName: "flood-"},
			InvolvedObject: corev1.ObjectReference{Namespace: "kube-public"},
		}
		err := api.Post().Namespace("kube-public").Resource("events").Body(event).MaxRetries(0).Do(t.Context()).Error()
		if i > 0 && apierrors.IsTooManyRequests(err) {
			return
		} else if err != nil {
			t.Fatal(err)
		}
	}
	t.Error("100 events in a row were all taken")
}

func checkCloudProvider(t *testing.T, c *harness.Cluster) {
	taints := c.Field(t, "", "node/node1", "{.spec.taints}")
	if !strings.Contains(taints, "node.cloudprovider.kubernetes.io/uninitialized") {
		t.Errorf("the node does not wait for a cloud controller: %s", taints)
	}
	file := c.Lab.Host(1).ReadFile(t, settingsPrefix+"/etc/kubernetes/cloud-config")
	if file != "[Global]\nzone = $(lab)\n" {
		t.Errorf("cloud-config is %q", file)
	}
}

func checkRefusedSettings(t *testing.T, c *harness.Cluster) {
	good, before, state := c.Config, c.Containers(t), c.ReadFile(t, "cluster.rkestate")
	defer c.WriteConfig(t, good)
	try := func(config harness.Config, says string, args ...string) {
		t.Helper()
		c.WriteConfig(t, config)
		c.Try(t, args...).MustFail(t, says)
	}
	newer := harness.Config{Nodes: good.Nodes, Extra: good.Extra, Version: "v1.36.3"}
	try(newer, "nothing was rotated", "cert", "rotate")
	try(good, "no key of ours", "encrypt", "rotate-key")
	before.CheckChanged(t, c.Containers(t))
	if c.ReadFile(t, "cluster.rkestate") != state {
		t.Error("the state file changed")
	}
}
