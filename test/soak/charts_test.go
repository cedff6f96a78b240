//go:build soak

package soak

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"sigs.k8s.io/yaml"

	"rke/internal/pure/config"
	"rke/templates"
	"rke/test/harness"
)

// siteChart serves its values. Its hook waits for as long as the value "block" is set.
var siteChart = map[string]string{
	"values.yaml":        "greeting: hello\nimage: " + harness.Busybox + "\n",
	"values.schema.json": `{"properties": {"code": {"type": "string", "pattern": "^[a-z-]+$"}}}`,
	"templates/site.yaml": `
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata: {labels: {app: {{ .Release.Name }}}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: site
          image: {{ .Values.image }}
          command: [sleep, "86400"]
          envFrom: [{secretRef: {name: needed, optional: {{ ne .Release.Namespace "shop" }}}}]
          env: [{name: GREETING, value: {{ quote .Values.greeting }}}, {name: CODE, value: {{ quote .Values.code }}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-hook
  annotations: {helm.sh/hook: "post-install,pre-upgrade"}
spec:
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 0
      containers: [{name: hook, image: ` + harness.Busybox + `, command: [sleep, "{{ .Values.block | default 0 }}"]}]
`,
}

func writeChart(t *testing.T, c *harness.Cluster, name, version string, files map[string]string) string {
	harness.NoError(t, os.MkdirAll(c.Path(name+"/templates"), 0o755))
	c.WriteFile(t, name+"/Chart.yaml", fmt.Sprintf("{apiVersion: v2, name: %s, version: %s}", name, version))
	for file, content := range files {
		c.WriteFile(t, name+"/"+file, content)
	}
	return c.Path(name)
}

// flannelManifest is rke's own, for a cluster that is to get it from a chart.
func flannelManifest(t *testing.T) (manifest string, images []string) {
	const nodes = "nodes: [{address: 10.77.0.11, role: [etcd, controlplane, worker]}]\n"
	file, _ := config.Parse([]byte(nodes + harness.PlainFlannel))
	resolved, err := file.Resolve(config.Pinned{})
	harness.NoError(t, err)
	all, err := templates.Render(templates.Input{Cluster: resolved})
	harness.NoError(t, err)
	network := all[slices.IndexFunc(all, func(a templates.Addon) bool { return a.Name == templates.Network })]
	for _, o := range network.Objects {
		text, err := yaml.Marshal(o.Object)
		harness.NoError(t, err)
		manifest += "---\n" + string(text)
	}
	return manifest, append(templates.Images(network), resolved.Images().KubeProxy)
}

// proxyManifest replaces kube-proxy as Cilium would: on the hosts' network, through the API at 127.0.0.1:6443.
const proxyManifest = `
apiVersion: v1
kind: ServiceAccount
metadata: {name: proxy}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: proxy}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node-proxier"}
subjects: [{kind: ServiceAccount, name: proxy, namespace: kube-system}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: proxy}
spec:
  selector: {matchLabels: {app: proxy}}
  template:
    metadata: {labels: {app: proxy}}
    spec:
      serviceAccountName: proxy
      hostNetwork: true
      tolerations: [{operator: Exists}]
      containers:
        - name: proxy
          image: %s
          securityContext: {privileged: true}
          command: [/usr/local/bin/kube-proxy, --cluster-cidr=10.42.0.0/16, --conntrack-max-per-core=0,
            --oom-score-adj=0, --proxy-mode=iptables,
            --healthz-bind-address=127.0.0.1:11256, --metrics-bind-address=127.0.0.1:11249]
          env: [{name: KUBERNETES_SERVICE_HOST, value: 127.0.0.1}, {name: KUBERNETES_SERVICE_PORT, value: "6443"}]
`

type chartsPlay struct {
	*harness.Cluster
	repository string
	downloads  atomic.Int32
	// proxy is "" or the entry of the chart that replaces kube-proxy.
	proxy, kubeProxy string
}

func (p *chartsPlay) list(t *testing.T, charts ...string) {
	network := "{name: flannel, namespace: kube-system, chart: ./flannel, bootstrap: true}"
	all := slices.DeleteFunc(append([]string{network, p.proxy}, charts...),
		func(entry string) bool { return entry == "" })
	p.SetExtra(t, harness.NoExtras+"network: {plugin: none}\nservices: {kubeproxy: {enabled: "+p.kubeProxy+"}}\n"+
		"charts: ["+strings.Join(all, ", ")+"]\n"+
		"addons: |\n  apiVersion: v1\n  kind: Secret\n  metadata: {name: needed, namespace: shop}\n")
}

func (p *chartsPlay) site(version, rest string) string {
	return fmt.Sprintf("{name: site, namespace: shop, chart: site, repo: %q, version: %s, %s}", p.repository, version,
		rest)
}

// history has the status of each revision, as the helm command tells it.
func (p *chartsPlay) history(t *testing.T, name string) (statuses string) {
	var revisions []struct{ Status string }
	harness.NoError(t, json.Unmarshal([]byte(p.Helm(t, "history", "-n", "shop", name, "-o", "json")), &revisions))
	for _, r := range revisions {
		statuses += r.Status + " "
	}
	return strings.TrimSpace(statuses)
}

func (p *chartsPlay) checkHistory(t *testing.T, name, want string) {
	t.Helper()
	if got := p.history(t, name); got != want {
		t.Errorf("the revisions of %s are %q, want %q", name, got, want)
	}
}

func TestCharts(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 2)
	nodes := append(harness.Nodes("controlplane, etcd", 1), harness.Nodes(harness.Worker, 2)...)
	p := &chartsPlay{Cluster: lab.Cluster(t, harness.Config{Nodes: nodes, Extra: harness.NoPods}), kubeProxy: "false"}
	flannel, images := flannelManifest(t)
	lab.Publish(t, images...)
	writeChart(t, p.Cluster, "flannel", "1.0.0", map[string]string{"templates/all.yaml": flannel})
	writeChart(t, p.Cluster, "proxy", "1.0.0",
		map[string]string{"templates/all.yaml": fmt.Sprintf(proxyManifest, images[len(images)-1])})
	p.proxy = "{name: proxy, namespace: kube-system, chart: ./proxy}"

	served := p.Path("repository")
	for _, version := range []string{"1.0.0", "1.1.0"} {
		p.Helm(t, "package", writeChart(t, p.Cluster, "site", version, siteChart), "-d", served)
	}
	p.Helm(t, "repo", "index", served)
	p.Helm(t, "push", "--plain-http", served+"/site-1.0.0.tgz", "oci://"+harness.Workstation+":5000/charts")
	p.repository = "http://" + lab.Serve(t, 8090, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.downloads.Add(1)
		http.FileServer(http.Dir(served)).ServeHTTP(w, r)
	}))

	harness.PlayScenes(t,
		harness.Scene{Name: "charts bring the network on a first up", Play: p.firstUp},
		harness.Scene{Name: "a change is planned without its secrets", Play: p.change},
		harness.Scene{Name: "kills", Play: p.kills},
		harness.Scene{Name: "a release from the helm command is taken over", Play: p.takeOver},
		harness.Scene{Name: "a bad image is named, and later charts wait", Play: p.badImage},
		harness.Scene{Name: "prune", Play: p.prune},
		harness.Scene{Name: "kube-proxy comes and goes", Play: p.toggleKubeProxy},
	)
}

func (p *chartsPlay) firstUp(t *testing.T) {
	p.list(t, p.site("9.0.0", ""))
	p.Try(t, "up").MustFail(t, "chart shop/site", "9.0.0")
	p.Lab.Host(1).CheckCleaned(t)

	p.list(t, p.site("1.0.0", ""))
	p.Up(t)
	p.Kubectl(t, "wait", "--for=condition=Ready", "nodes", "--all", "--timeout=0s")
	p.CheckPodNetwork(t, 2, 2)
	if running := p.Lab.Host(2).Run(t, "docker", "ps", "-a", "--format={{.Names}}"); strings.Contains(running,
		"kube-proxy") {
		t.Errorf("the worker has %s", running)
	}
	p.downloads.Store(0)
	p.Up(t)
	p.RKE(t, "plan", "--detailed-exitcode")
	p.RKE(t, "status").Says(t, "chart shop/site")
	if p.checkHistory(t, "site", "deployed"); p.downloads.Load() > 0 {
		t.Errorf("runs with nothing to do made %d requests", p.downloads.Load())
	}
}

func (p *chartsPlay) change(t *testing.T) {
	const secret, invalid = "sesame-opens-it", "Sesame9Refused"
	p.list(t, p.site("1.1.0", "values_files: [site.yml], values: {greeting: hi}"))
	p.WriteFile(t, "site.yml", "code: "+invalid)
	said := p.Try(t, "up").MustFail(t, "chart shop/site", "/code").Output
	p.WriteFile(t, "site.yml", "code: "+secret+"\ngreeting: overridden")
	const planned = "Upgrade chart shop/site: version 1.0.0 to 1.1.0; values added: code, greeting"
	said += p.RKE(t, "plan").Says(t, planned).Output
	said += p.RKE(t, "--debug", "up").Output + p.ReadFile(t, "cluster.rkestate")
	if strings.Contains(said, secret) || strings.Contains(said, invalid) {
		t.Errorf("a value is shown in:\n%s", said)
	}
	if env := p.Field(t, "shop", "deploy/site", "{..env[*].value}"); env != "hi "+secret {
		t.Errorf("the pod has %q", env)
	}
	p.checkHistory(t, "site", "superseded deployed")

	p.list(t, p.site("1.0.0", ""))
	p.Try(t, "up").MustFail(t, "1.1.0 back to 1.0.0", "--replace-release shop/site", "Nothing was changed")
	p.Kubectl(t, "-n", "shop", "delete", "deploy/site")
	p.list(t, p.site("1.1.0", ""))
	p.Try(t, "up").MustFail(t, "values removed", "Nothing was changed")
	p.UpAsPlanned(t, "--replace-release", "site").Says(t,
		"values removed: code, greeting; missing: Deployment shop/site")
}

func (p *chartsPlay) kills(t *testing.T) {
	second := func(values string) string {
		return "{name: second, namespace: shop, plain_http: true, chart: 'oci://" + harness.Workstation +
			":5000/charts/site:1.0.0', values: " + values + "}"
	}
	for _, want := range []string{"failed deployed", "failed superseded failed deployed"} {
		p.list(t, p.site("1.1.0", ""), second("{block: 600}"))
		run := p.Start(t, "up")
		p.AwaitKubectl(t, "600", "-n", "shop", "get", "job/second-hook", "-o=jsonpath={..command}")
		run.Kill()
		if pending := p.Helm(t, "list", "-A", "--pending", "-q"); strings.TrimSpace(pending) != "" {
			t.Errorf("pending after a kill: %s", pending)
		}
		p.list(t, p.site("1.1.0", ""), second("{block: 0}"))
		p.Up(t, "--lock-timeout", "1m")
		p.checkHistory(t, "second", want)
	}
}

func (p *chartsPlay) takeOver(t *testing.T) {
	p.Helm(t, "install", "-n", "shop", "third", p.Path("site"), "--set", "greeting=mine", "--server-side=false",
		"--wait")
	pod := p.Kubectl(t, "-n", "shop", "get", "pods", "-l=app=third", "-o=name")
	third := func(values string) string {
		return "{name: third, namespace: shop, chart: ./site, values: " + values + "}"
	}
	p.list(t, third("{}"))
	p.Try(t, "up").MustFail(t, "values removed: greeting", "Nothing was changed")
	p.list(t, third("{greeting: mine}"))
	p.UpAsPlanned(t).Says(t, "it was installed by hand")
	p.checkHistory(t, "third", "superseded deployed")
	if now := p.Kubectl(t, "-n", "shop", "get", "pods", "-l=app=third", "-o=name"); now != pod {
		t.Errorf("the takeover replaced %s by %s", pod, now)
	}
	p.Helm(t, "upgrade", "-n", "shop", "third", p.Path("site"), "--set", "greeting=drift")
	p.UpAsPlanned(t).Says(t, "values changed: greeting")
}

func (p *chartsPlay) badImage(t *testing.T) {
	p.list(t, p.site("1.1.0", "values: {image: 'busybox:absent'}"), "{name: later, namespace: shop, chart: ./site}")
	p.Try(t, "up").MustFail(t, "Upgrade chart shop/site", "Deployment shop/site", "busybox:absent")
	p.Try(t, "status").MustFail(t, "chart shop/site")
	if releases := p.Helm(t, "list", "-n", "shop", "-q"); strings.Contains(releases, "later") {
		t.Errorf("the releases are %s", releases)
	}
}

func (p *chartsPlay) prune(t *testing.T) {
	p.Helm(t, "install", "-n", "shop", "theirs", p.Path("site"), "--no-hooks")
	p.list(t, p.site("1.1.0", ""))
	p.Up(t, "--replace-release", "site").Says(t, "--prune", "shop/second", "shop/third")
	p.Kubectl(t, "-n", "shop", "get", "deploy/second", "deploy/third")
	p.UpAsPlanned(t, "--prune")
	if left := strings.Fields(p.Helm(t, "list", "-n", "shop", "-q")); !slices.Equal(left, []string{"site", "theirs"}) {
		t.Errorf("the releases are %q", left)
	}
}

func (p *chartsPlay) toggleKubeProxy(t *testing.T) {
	p.proxy, p.kubeProxy = "", "true"
	p.list(t, p.site("1.1.0", ""))
	p.UpAsPlanned(t, "--prune")
	p.Kubectl(t, "-n", "kube-system", "wait", "--for=delete", "pods", "-l=app=proxy")
	p.kubeProxy = "false"
	p.list(t, p.site("1.1.0", ""))
	p.UpAsPlanned(t).Says(t, "Remove kube-proxy from node2")
	if rules := p.Lab.Host(2).Run(t, "iptables-save"); strings.Contains(rules, "KUBE-SVC") {
		t.Errorf("kube-proxy left:\n%s", rules)
	}
}
