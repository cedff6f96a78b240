//go:build soak

package soak

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"rke/test/harness"
)

// everyday has two hosts with every role.
type everyday struct{ *harness.Cluster }

func TestUsersLogsAndMetrics(t *testing.T) {
	t.Parallel()
	e := everyday{harness.NewLab(t, 2).Cluster(t, harness.Config{
		Nodes: append(harness.Nodes(harness.AllRoles, 1), harness.Nodes("controlplane, worker", 2)...),
		Extra: harness.PlainFlannel + "expose_metrics: true\n" +
			"services: {kube-api: {pod_security_configuration: baseline}}",
	})}
	e.Up(t)
	t.Run("a user has only what RBAC gives", e.user)
	t.Run("baseline", e.baseline)
	t.Run("a chart's Services find the metrics", e.metrics)
	t.Run("without a state file", e.withoutState)
	t.Run("the service-account key is replaced", e.tokenKey)
	t.Run("logs with the API down", e.logs)
}

func (e everyday) user(t *testing.T) {
	text := e.RKE(t, "kubeconfig", "--user", "alice", "--group", "dev", "--ttl", "8h").Stdout
	e.WriteFile(t, "alice.yml", text)
	alice := e.Lab.Kube(e.Path("alice.yml"))
	if _, err := alice.TryKubectl("get", "pods"); err == nil || !strings.Contains(err.Error(), `User "alice" cannot`) {
		t.Errorf("without a binding, alice is told %v", err)
	}
	e.Kubectl(t, "create", "rolebinding", "dev", "--clusterrole=view", "--group=dev")
	alice.AwaitKubectl(t, "kubernetes", "get", "services")
	parsed, err := clientcmd.Load([]byte(text))
	harness.NoError(t, err)
	info := parsed.AuthInfos["alice@local"]
	login := harness.NewLogin(t, "alice", string(info.ClientCertificateData), string(info.ClientKeyData))
	login.Opens(t, e.Lab.Host(1), harness.APIDoor)
	login.IsRefused(t, e.Lab.Host(1), harness.EtcdDoor, harness.EtcdPeerDoor, harness.SecretsDoor,
		harness.ControllerDoor)
	if admin := e.RKE(t, "kubeconfig").Stdout; admin != e.ReadFile(t, "kube_config_cluster.yml") {
		t.Error("without flags it prints another kubeconfig than the admin's")
	}
}

func (e everyday) baseline(t *testing.T) {
	run := []string{"-n", e.Namespace(t), "run", "pod", "--dry-run=server", "--image=" + harness.Busybox}
	e.Kubectl(t, run...)
	if _, err := e.TryKubectl(append(run, "--privileged")...); err == nil || !strings.Contains(err.Error(),
		"baseline") {
		t.Errorf("a privileged pod is met with %v", err)
	}
}

// metrics uses the selectors, ports and login that kube-prometheus-stack has by default.
func (e everyday) metrics(t *testing.T) {
	e.Kubectl(t, "create", "serviceaccount", "prometheus")
	e.Kubectl(t, "create", "clusterrole", "scrape", "--verb=get", "--non-resource-url=/metrics")
	e.Kubectl(t, "create", "clusterrolebinding", "scrape", "--clusterrole=scrape",
		"--serviceaccount=default:prometheus")
	header := "Authorization: Bearer " + e.Kubectl(t, "create", "token", "prometheus")
	for _, target := range []struct {
		selector, url, metric string
		hosts                 int
	}{
		{"component=etcd", "http://%s:2381", "etcd_server_has_leader 1", 1},
		{"component=kube-scheduler", "https://%s:10259", "scheduler_pending_pods", 2},
		{"component=kube-controller-manager", "https://%s:10257", "leader_election_master_status", 2},
		{"k8s-app=kube-proxy", "http://%s:10249", "kubeproxy_sync_proxy_rules", 2},
	} {
		addresses := strings.Fields(e.Kubectl(t, "-n", "kube-system", "get", "pods", "-l", target.selector,
			"--field-selector=status.phase=Running", "-o=jsonpath={.items[*].status.podIP}"))
		if len(addresses) != target.hosts {
			t.Errorf("%s leads to %v", target.selector, addresses)
		}
		for _, address := range addresses {
			page := e.Lab.Host(2).Run(t, "curl", "-fsSk", "-H", header, fmt.Sprintf(target.url, address)+"/metrics")
			if !strings.Contains(page, target.metric) {
				t.Errorf("%s at %s lacks %s", target.selector, address, target.metric)
			}
		}
	}
}

func (e everyday) withoutState(t *testing.T) {
	bare := e.Lab.Workspace(t)
	bare.WriteConfig(t, e.Config)
	for _, command := range []string{
		"status", "etcd status", "cert list", "preflight", "plan --detailed-exitcode", "kubeconfig --user bob",
		"logs node2",
	} {
		bare.RKE(t, strings.Fields(command)...)
	}
	if written, _ := filepath.Glob(bare.Path("*cluster*")); len(written) != 1 {
		t.Errorf("the directory has %v", written)
	}
	bare.Try(t, "up").MustFail(t, "get-state-file")
}

func (e everyday) accepts(host int, token string) error {
	url := "https://" + e.Lab.Host(host).Address() + ":6443/api"
	_, err := e.Lab.Host(host).Try("curl", "-fsSk", "-H", "Authorization: Bearer "+token, url)
	return err
}

func (e everyday) awaitTokens(t *testing.T, token string, accepted bool) {
	t.Helper()
	for _, host := range e.Hosts("") {
		harness.Eventually(t, "the verdict on a token", func() error {
			if err := e.accepts(host, token); (err == nil) != accepted {
				return fmt.Errorf("host %d says %v", host, err)
			}
			return nil
		})
	}
}

func (e everyday) tokenKey(t *testing.T) {
	e.RKE(t, "etcd", "snapshot-save", "--name", "before")
	old := e.Kubectl(t, "create", "token", "default")
	e.Apply(t, "default", webDeployment+`---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata: {name: ci, annotations: {kubernetes.io/service-account.name: default}}`)
	e.Kubectl(t, "rollout", "status", "deployment/web")
	rotate := []string{"cert", "rotate", "--service-account-key"}
	e.CheckDryRun(t, "Restart kube-apiserver", rotate...)
	run := e.Start(t, rotate...)
	run.AwaitOutput(t, "new-token-key-signs")
	run.AwaitOutput(t, "Wait for kube-apiserver")
	run.Kill()
	e.RKE(t, rotate...).Says(t, "Resuming", "still trusted")
	e.awaitTokens(t, old, true)
	e.Try(t, "cert", "rotate", "--finish").MustFail(t, "pod default/web-", "Secret default/ci")
	e.Kubectl(t, "delete", "secret/ci", "deployment/web", "--cascade=foreground")
	e.RKE(t, "cert", "rotate", "--finish")
	e.awaitTokens(t, old, false)
	e.awaitTokens(t, e.Kubectl(t, "create", "token", "default"), true)

	e.RKE(t, "etcd", "snapshot-restore", "--name", "before")
	e.awaitTokens(t, e.Kubectl(t, "create", "token", "default"), true)
	e.awaitTokens(t, old, false)
	e.CheckPodNetwork(t, 1, 2)
}

func (e everyday) logs(t *testing.T) {
	host, namespace := e.Lab.Host(2), e.Namespace(t)
	e.Kubectl(t, "-n", namespace, "run", "talker", "--image="+harness.Busybox,
		`--overrides={"spec": {"nodeName": "node2"}}`,
		"--", "sh", "-c", "echo end; echo 'first  words'; i=0; while sleep 1; do echo line $((i+=1)); done")
	e.AwaitKubectl(t, "line 2", "-n", namespace, "logs", "talker")
	e.Lab.Host(1).Stop(t)
	host.Run(t, "docker", "kill", "kube-apiserver", "kubelet")
	e.RKE(t, "logs", "node2").Says(t, "kubelet", "stopped", namespace+"/talker/talker", "kube-system/kube-flannel-")
	e.RKE(t, "logs", "node2", "kubelet", "--since", "1h").Says(t, "Started kubelet")
	if out := e.RKE(t, "logs", "node2", "talk").Stdout; !strings.HasPrefix(out, "end\nfirst  words\nline 1\n") {
		t.Errorf("the pod's log is %q", out)
	}
	follow := e.Start(t, "logs", "node2", namespace+"/talker", "--follow", "--since", "1s")
	for range 4 {
		follow.AwaitOutput(t, "line ")
	}
	follow.Signal(t, os.Interrupt)
	if strings.Contains(follow.Wait(t).Must(t).Stdout, "first") {
		t.Error("--since let an old line through")
	}
	host.Await(t, "the helper to end", "sh", "-c", "! docker ps | grep rke-pod-logs")
	e.Try(t, "logs", "node2", "kube-flannel").MustFail(t, "may be any of")
}
