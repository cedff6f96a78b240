//go:build linux && e2e

package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"rke/test/harness"
)

// addonsCluster has the default add-ons, and no registry but one that asks for a password.
type addonsCluster struct {
	*harness.Cluster
	registry harness.Registry
	dns      string // the keys under dns
	widgets  string // the URL of a CustomResourceDefinition
	pair     harness.PodPair
}

const widgetCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`

// Each object comes before what it needs.
const ownAddons = `
addons: |
  apiVersion: example.test/v1
  kind: Widget
  metadata: {name: first, namespace: shop}
addons_include: [shop.yaml, %q]
`

const shopManifest = `
apiVersion: v1
kind: ConfigMap
metadata: {name: prices, namespace: shop}
data: {tea: "3"}
---
apiVersion: v1
kind: Namespace
metadata: {name: shop}
`

func TestDefaultAddonsFromAPrivateRegistry(t *testing.T) {
	t.Parallel()
	c := startAddonsCluster(t)
	t.Run("a second run has nothing to do", c.checkSettled)
	t.Run("a pod is pulled with the login, which is never shown", c.checkLogin)
	t.Run("a NetworkPolicy blocks and then admits", c.checkNetworkPolicy)
	t.Run("upstream servers and stub domains resolve", c.checkDNS)
	t.Run("kubectl top prints figures", c.checkMetrics)
	t.Run("Helm installs a chart whose Ingresses and webhook serve", c.checkChart)
	t.Run("an access rule that Traefik would ignore is refused", c.checkAccessRules)
	t.Run("status and version show a healthy cluster", c.showHealth)
	t.Run("doctor finds a name that only the hosts know", c.fixHostsName)
	t.Run("a support bundle", c.collectBundle)
	t.Run("the user's add-ons", c.checkOwnAddons)
	t.Run("a hand edit stays until it is overwritten", c.checkHandEdit)
	t.Run("a hand edit that holds back a setting moves into addons", c.checkOverride)
	t.Run("doctor finds a blocked overlay", c.blockOverlay)
	t.Run("status shows a component and a host that are down", c.showFaults)
}

func startAddonsCluster(t *testing.T) *addonsCluster {
	lab := harness.NewLab(t, 2)
	c := &addonsCluster{Cluster: lab.Workspace(t), registry: lab.StartRegistry(t)}
	c.widgets = "http://" + lab.Serve(t, 8081, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(widgetCRD))
	})) + "/widgets.yaml"
	c.dns = fmt.Sprintf("upstreamnameservers: [%q], stubdomains: {corp.test: [%q]}",
		c.startNameServer(t, 5301, "192.0.2.1 www.outside.test wiki.corp.test"),
		c.startNameServer(t, 5302, "192.0.2.2 wiki.corp.test"))
	c.Config.Nodes = harness.Nodes(harness.AllRoles, 1)
	c.WriteFile(t, "shop.yaml", shopManifest)
	c.set(t, c.own())
	c.PublishImages(t)
	lab.Offline(t)
	c.upWithDebugLog(t)
	c.addWorker(t)
	c.pair = c.StartPodPair(t, c.registry.URL+"/library/"+harness.Busybox, 1, 2)
	return c
}

func (c *addonsCluster) upWithDebugLog(t *testing.T, flags ...string) {
	result := c.RKE(t, append([]string{"--debug", "up"}, flags...)...)
	if strings.Contains(result.Output, c.registry.Password) {
		t.Error("the log holds the registry's password")
	}
}

func (c *addonsCluster) addWorker(t *testing.T) {
	before := c.Lab.Containers(t, 1)
	c.SetNodes(t, c.Config.Nodes, harness.Nodes(harness.Worker, 2))
	c.PublishImages(t)
	c.upWithDebugLog(t, "--update-only")
	c.AwaitNodes(t, 1, 2)
	before.CheckKept(t, c.Lab.Containers(t, 1), "etcd", "kube-apiserver", "kubelet", "containerd", "kube-proxy")
	c.upWithDebugLog(t)
}

func (c *addonsCluster) own() string { return fmt.Sprintf(ownAddons, c.widgets) }

func (c *addonsCluster) set(t *testing.T, extra string) {
	settings := c.registry.YAML() + statusSettings + "dns: {" + c.dns + "}\n"
	c.SetExtra(t, settings+extra)
}

func (c *addonsCluster) startNameServer(t *testing.T, port int, hosts string) string {
	file := fmt.Sprintf("Corefile.%d", port)
	const zone = ".:%d {\n bind %s\n hosts /dev/null {\n  %s\n }\n}\n"
	c.WriteFile(t, file, fmt.Sprintf(zone, port, harness.Workstation, hosts))
	harness.Start(t, c.Lab.Command(harness.Tool("coredns"), "-conf", c.Path(file)))
	return fmt.Sprintf("%s:%d", harness.Workstation, port)
}

func (c *addonsCluster) checkSettled(t *testing.T) {
	versions := func() string {
		return c.Field(t, "kube-system", "daemonsets,deployments", "{.items[*].metadata.generation}") +
			c.Kubectl(t, "get", "-A", "configmaps,widgets", "--field-selector=metadata.namespace!="+c.pair.Namespace,
				"-o=jsonpath={.items[*].metadata.resourceVersion}") + c.ReadFile(t, "cluster.rkestate")
	}
	containers, before := c.Containers(t), versions()
	c.RKE(t, "plan", "--detailed-exitcode").Says(t, "No changes")
	c.Up(t)
	containers.CheckChanged(t, c.Containers(t))
	if versions() != before {
		t.Error("an add-on or the state file was written again")
	}
}

func (c *addonsCluster) checkLogin(t *testing.T) {
	c.pair.Check(t)
	for _, number := range c.Hosts("") {
		shown := c.Lab.Host(number).Shell(t, "docker inspect containerd kubelet kube-proxy")
		if strings.Contains(shown, c.registry.Password) {
			t.Errorf("docker inspect shows the password on host %d", number)
		}
	}
	if strings.Contains(c.ReadFile(t, "cluster.rkestate"), c.registry.Password) {
		t.Error("the state file holds the password")
	}
}

func (c *addonsCluster) checkNetworkPolicy(t *testing.T) {
	const policy = `
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec:
  podSelector: {matchLabels: {app: web}}
  ingress: [{from: [{podSelector: {matchLabels: {app: %s}}}]}]
`
	c.pair.Check(t)
	address := c.Field(t, c.pair.Namespace, "pod/web", "{.status.podIP}")
	c.Apply(t, c.pair.Namespace, fmt.Sprintf(policy, "someone-else"))
	// By address and with a word from inside the pod, so that a failure of DNS or of exec does not pass for a block.
	c.pair.AwaitExec(t, "blocked", "sh", "-c", "timeout 5 wget -qO- http://"+address+":8080 || echo blocked")
	c.Apply(t, c.pair.Namespace, fmt.Sprintf(policy, "client"))
	c.pair.Check(t)
	c.Kubectl(t, "-n", c.pair.Namespace, "delete", "networkpolicy", "web")
}

func (c *addonsCluster) checkDNS(t *testing.T) {
	for name, address := range map[string]string{"www.outside.test.": "192.0.2.1", "wiki.corp.test.": "192.0.2.2"} {
		c.pair.AwaitExec(t, address, "nslookup", "-type=a", name)
	}
	if ready := c.Field(t, "kube-system", "deployment/coredns", "{.status.readyReplicas}"); ready != "2" {
		t.Errorf("two workers have %q replicas of CoreDNS", ready)
	}
}

func (c *addonsCluster) checkMetrics(t *testing.T) {
	figures := regexp.MustCompile(`(?m)^node[12] +\d+m +\d+% +\d+Mi`)
	harness.Eventually(t, "figures for both nodes", func() error {
		out, err := c.TryKubectl("top", "nodes")
		if err == nil && len(figures.FindAllString(out, -1)) != 2 {
			return fmt.Errorf("it prints %q", out)
		}
		return err
	})
	c.AwaitKubectl(t, "coredns", "-n", "kube-system", "top", "pods")
}

func (c *addonsCluster) checkOwnAddons(t *testing.T) {
	c.Kubectl(t, "-n", "shop", "get", "widget/first", "configmap/prices")

	const portless = "{apiVersion: v1, kind: Service, metadata: {name: portless, namespace: shop}, spec: {type: Wrong}}"
	c.set(t, "addons: '"+portless+"'\n")
	c.Try(t, "up").MustFail(t, "Service shop/portless", "spec.type")
	c.set(t, "addons_include: [absent.yaml]\n")
	c.Try(t, "up").MustFail(t, "absent.yaml")

	c.set(t, "")
	c.Up(t).Says(t, "Widget shop/first", "ConfigMap shop/prices", "--prune")
	c.Kubectl(t, "-n", "shop", "get", "widget/first", "configmap/prices")

	c.Up(t, "--prune")
	left := c.Kubectl(t, "-n", "shop", "get", "widget/first", "configmap/prices", "--ignore-not-found", "-o=name")
	if left != "" {
		t.Errorf("--prune left %s", left)
	}
	kept := c.Kubectl(t, "get", "namespace/shop", "crd/widgets.example.test",
		"-o=jsonpath={.items[*].metadata.deletionTimestamp}")
	if kept != "" {
		t.Errorf("the Namespace or the CRD is being deleted, since %s", kept)
	}
}

func (c *addonsCluster) checkHandEdit(t *testing.T) {
	ours := c.Corefile(t)
	edited := strings.Replace(ours, "cache 30", "cache 45", 1)
	c.EditCorefile(t, edited)
	c.RKE(t, "plan").Says(t, "Edited by hand", "ConfigMap kube-system/coredns")
	if c.Up(t); c.Corefile(t) != edited {
		t.Errorf("the edit is lost:\n%s", c.Corefile(t))
	}
	if c.Up(t, "--overwrite-addons"); c.Corefile(t) != ours {
		t.Errorf("the edit is still there:\n%s", c.Corefile(t))
	}
}
