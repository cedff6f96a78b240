package addons

import (
	"archive/zip"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/tools/rke1test"
	"rke/templates"
)

// fixtureObjects reads the add-ons that the real RKE1 made out of its snapshot.
func fixtureObjects(t *testing.T, snapshot string) map[string]*object {
	archive := must(zip.OpenReader(snapshot))
	defer func() { _ = archive.Close() }()
	path := filepath.Join(t.TempDir(), "db")
	if err := os.WriteFile(path, must(fs.ReadFile(archive, "backup/fixture")), 0o600); err != nil {
		t.Fatal(err)
	}
	db := must(bbolt.Open(path, 0o600, nil))
	defer func() { _ = db.Close() }()
	tx := must(db.Begin(false))
	defer func() { _ = tx.Rollback() }()
	wanted := regexp.MustCompile(`^/registry/(configmaps|serviceaccounts|clusterrole\w*|deployments|daemonsets|jobs|` +
		`services/specs)/.*(coredns|flannel|/kube-dns|rke-\w+-plugin|job-deployer)`)
	objects := map[string]*object{}
	cursor := tx.Bucket([]byte("key")).Cursor()
	for revision, record := cursor.First(); revision != nil; revision, record = cursor.Next() {
		key, stored := string(protoBytes(record, 1)), protoBytes(record, 5)
		if wanted.MatchString(key) && stored != nil {
			typed := must(runtime.Decode(scheme.Codecs.UniversalDeserializer(), stored))
			objects[key] = &object{Object: must(runtime.DefaultUnstructuredConverter.ToUnstructured(typed))}
		}
	}
	return objects
}

func protoBytes(message []byte, field protowire.Number) []byte {
	for len(message) > 0 {
		number, _, length := protowire.ConsumeField(message)
		if number == field {
			value, _ := protowire.ConsumeBytes(message[1:])
			return value
		}
		message = message[length:]
	}
	return nil
}

// restore creates o with its own record of who set each field.
func (c cluster) restore(o *object) {
	r := refOf(o)
	api, owners := must(c.locate(c.t.Context(), &r)), o.GetManagedFields()
	o.SetUID("")
	if o.GetKind() == "Job" {
		assign(o.Object, fieldpath.MakePathOrDie("spec", "manualSelector"), true)
	}
	created := must(api.Create(c.t.Context(), o, metav1.CreateOptions{}))
	created.SetManagedFields(owners)
	must(api.Update(c.t.Context(), created, metav1.UpdateOptions{}))
}

// deployAsRKE1 records each manifest and applies it, with a Job that has an account of its own.
func (c cluster) deployAsRKE1(manifests map[string]string) {
	c.create(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: rke-job-deployer}}`)
	c.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: job-deployer},
  roleRef: {kind: ClusterRole, name: cluster-admin}}`)
	for name, manifest := range manifests {
		c.recordAsRKE1(name, manifest)
		c.create(fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s-deploy-job},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: apply, image: hyperkube}]}}}}`, name))
		c.create(manifest)
	}
}

func (c cluster) recordAsRKE1(name, manifest string) {
	c.create(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {%[1]s: %q}}`, name, manifest))
}

func TestTakeover(t *testing.T) { rke1test.Clusters(t, testTakeover) }

func testTakeover(t *testing.T, rke1 rke1test.Cluster) {
	server := start(t)
	if rke1.Real {
		for _, o := range fixtureObjects(t, rke1.SnapshotPath()) {
			server.restore(o)
		}
	} else {
		server.deployAsRKE1(rke1test.Addons())
	}
	t.Run("dns", func(t *testing.T) { testDNSTakeover(cluster{server.Client, t}) })
	t.Run("network", func(t *testing.T) { testNetworkTakeover(cluster{server.Client, t}) })
	t.Run("leftovers", func(t *testing.T) { testLeftovers(cluster{server.Client, t}) })
	t.Run("ingress", func(t *testing.T) { testIngressSwitch(cluster{server.Client, t}) })
}

func testDNSTakeover(c cluster) {
	dns := c.load(templates.DNS, "", Facts{})
	deployment, configMap := apps("Deployment", "coredns"), core("ConfigMap", "coredns")
	found := c.look(dns)
	if len(found.Edited) > 0 || !slices.Contains(found.Dropped, "Deployment kube-system/coredns-autoscaler") {
		c.t.Fatalf("an untouched RKE1 cluster: %+v", found)
	}
	uid := c.read(deployment).GetUID()
	c.patch(deployment, "cluster-proportional-autoscaler", `{"spec":{"replicas":3}}`, "scale")
	c.patch(deployment, "kubectl-client-side-apply",
		`{"spec":{"template":{"spec":{"containers":[{"name":"coredns","resources":{"requests":{"cpu":"1"}}}]}}}}`)
	c.patch(configMap, "kubectl-edit", `{"data":{"Corefile":"mine"}}`)
	// As on a cluster from before the server recorded owners.
	must(must(c.locate(c.t.Context(), &configMap)).Patch(c.t.Context(), "coredns", types.MergePatchType,
		[]byte(`{"metadata":{"managedFields":[{}]}}`), metav1.PatchOptions{}))
	edited := []string{"ConfigMap kube-system/coredns", "Deployment kube-system/coredns"}
	if got := c.look(dns).Edited; !slices.Equal(got, edited) {
		c.t.Errorf("edited: %v", got)
	}

	c.apply(dns, Options{})
	c.expect(dns, machine.Addon{Edited: edited})
	resources := []any{"spec", "template", "spec", "containers", fieldpath.KeyByFields("name", "coredns"), "resources"}
	got := fmt.Sprintln(c.field(configMap, "data", "Corefile"), c.field(deployment, "spec", "replicas"),
		c.field(deployment, resources...))
	if want := "mine 2 map[requests:map[cpu:1 memory:70Mi]]\n"; got != want {
		c.t.Errorf("got %q, want %q", got, want)
	}
	if c.read(deployment).GetUID() != uid || c.read(apps("Deployment", "coredns-autoscaler")) != nil {
		c.t.Error("want CoreDNS replaced in place, and no autoscaler")
	}
	c.apply(dns, Options{Overwrite: true})
	c.expect(dns, machine.Addon{})
}

func testNetworkTakeover(c cluster) {
	daemonSet := apps("DaemonSet", "kube-flannel")
	before := c.read(daemonSet)
	facts := Facts{Keep: map[string]bool{templates.Network: true}}
	kept := c.load(templates.Network, "network: {plugin: flannel}", facts)
	c.apply(kept, Options{Overwrite: true})
	c.expect(kept, machine.Addon{Kept: true})
	c.settle(c.load(templates.Network, "network: {plugin: none}", Facts{}))
	if c.read(daemonSet).GetResourceVersion() != before.GetResourceVersion() {
		c.t.Fatal("RKE1's flannel was touched")
	}
	c.settle(c.load(templates.Network, "network: {plugin: flannel}", Facts{}))
	if pod := fmt.Sprint(c.field(daemonSet, "spec", "template")); c.read(daemonSet).GetUID() != before.GetUID() ||
		strings.Contains(pod, "install-cni") || strings.Contains(pod, "rke_network_t") {
		c.t.Errorf("want flannel replaced in place, with nothing of RKE1's: %s", pod)
	}
}

func testLeftovers(c cluster) {
	if own := must(c.SystemWorkloads(c.t.Context())); !own["Deployment/coredns"] || !own["DaemonSet/kube-flannel"] {
		c.t.Errorf("the system's workloads are %v", own)
	}
	for _, name := range []string{"rke-user-addon", "rke-user-includes-addons"} {
		manifests := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
		_, err := c.core.ConfigMaps(systemNamespace).Create(c.t.Context(), manifests, metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			c.t.Fatal(err)
		}
	}
	want := []string{"ClusterRoleBinding job-deployer", "ConfigMap kube-system/rke-user-addon",
		"ConfigMap kube-system/rke-user-includes-addons", "Job kube-system/rke-coredns-addon-deploy-job",
		"Job kube-system/rke-network-plugin-deploy-job", "ServiceAccount kube-system/rke-job-deployer"}
	if got := must(c.RKE1Leftovers(c.t.Context())); !slices.Equal(got, want) {
		c.t.Errorf("got %v", got)
	}
	if err := c.RemoveRKE1Leftovers(c.t.Context()); err != nil || len(must(c.RKE1Leftovers(c.t.Context()))) > 0 {
		c.t.Errorf("some remain: %v", err)
	}
}

const (
	nginxSettings = `
{apiVersion: v1, kind: Namespace, metadata: {name: ingress-nginx}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: tcp-services, namespace: ingress-nginx}}
---
{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: nginx},
  spec: {controller: k8s.io/ingress-nginx}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
  metadata: {name: ingress-nginx-admission}}
---
`
	nginxController = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: nginx-ingress-controller, namespace: ingress-nginx}
spec:
  selector: {matchLabels: {app: ingress-nginx}}
  template: {metadata: {labels: {app: ingress-nginx}}, spec: {containers: [{name: controller, image: old}]}}
`
)

func testIngressSwitch(c cluster) {
	c.recordAsRKE1("rke-ingress-controller", nginxSettings+nginxController)
	c.create(nginxSettings)
	// Without RKE1's controller, its record is stale, and objects of the same names are the user's.
	c.expect(c.load(templates.Ingress, "ingress: {provider: none}", Facts{}), machine.Addon{})

	c.create(nginxController)
	c.settle(c.load(templates.Ingress, "ingress: {provider: traefik}", Facts{}))
	for i, o := range must(templates.Parse([]byte(nginxSettings + nginxController))) {
		if kept := c.read(refOf(o)) != nil; kept != (i < 3) {
			c.t.Errorf("%s kept: %v", refOf(o), kept)
		}
	}
}

func TestRemovingAKeyWithNoEffectKeepsTheIngress(t *testing.T) {
	const file = "nodes: [{address: 192.0.2.1, user: u, role: [etcd, controlplane, worker]}]\n" +
		"ingress: {provider: nginx%s}"
	kept := templates.Settings(resolved(t, fmt.Sprintf(file, ", default_backend: true")), templates.Ingress)
	for more, want := range map[string]bool{"": true, ", http_port: 81": false} {
		if templates.HasSettings(resolved(t, fmt.Sprintf(file, more)), templates.Ingress, kept) != want {
			t.Errorf("with %q the fingerprint should fit: %t", more, want)
		}
	}
}

func TestFingerprintOfRKE1sState(t *testing.T) { rke1test.Clusters(t, testFingerprintOfRKE1sState) }

func testFingerprintOfRKE1sState(t *testing.T, rke1 rke1test.Cluster) {
	var state struct {
		CurrentState struct{ RKEConfig *config.Cluster }
	}
	if err := json.Unmarshal(must(os.ReadFile(rke1.StatePath())), &state); err != nil {
		t.Fatal(err)
	}
	then := must(state.CurrentState.RKEConfig.Resolve(config.Pinned{}))
	now := resolved(t, string(must(os.ReadFile(rke1.ConfigPath()))))
	for name, change := range map[string]func(){
		templates.Network: func() { now.Network.MTU = 1400 },
		templates.DNS:     func() { now.DNS.UpstreamNameservers = []string{"192.0.2.53"} },
		templates.Ingress: func() { now.Ingress.HTTPPort = 8080 },
	} {
		if templates.Settings(then, name) != templates.Settings(now, name) {
			t.Errorf("%s differs for the same file", name)
		}
		if change(); templates.Settings(then, name) == templates.Settings(now, name) {
			t.Errorf("%s is the same for a changed file", name)
		}
	}
}
