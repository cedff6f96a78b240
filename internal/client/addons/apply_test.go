package addons

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/tools/rke1test"
	"rke/internal/tools/shareddir"
	"rke/templates"
)

func TestOnARealAPIServer(t *testing.T) {
	server := start(t)
	for _, test := range []struct {
		name string
		run  func(cluster)
	}{
		{"defaults", testDefaults}, {"drift", testDrift}, {"hand edits", testHandEdits},
		{"conflicts", testConflicts}, {"overrides", testOverrides}, {"two owners", testOverrideWithTwoOwners},
		{"node binding", testNodeBinding}, {"settings", testSettings}, {"await", testAwait},
		{"user", testUser}, {"user errors", testUserErrors},
		{"own calico", testOwnCalico}, {"real calico", testRealCalico}, {"nginx", testNginx},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(cluster{server.Client, t}) })
	}
}

func testDefaults(c cluster) {
	file := resolved(c.t, twoNodes+"expose_metrics: true\ndns: {nodelocal: {ip_address: 169.254.20.10}}")
	for _, addon := range must(Load(c.t.Context(), file, Facts{}, nil)) {
		if before := c.look(addon); len(addon.Objects) > 0 && len(before.Missing) == 0 {
			c.t.Errorf("nothing of %s is missing from an empty cluster", addon.Name)
		}
		c.settle(addon)
		versions := func() (all string) {
			for _, o := range addon.Objects {
				if o.GetKind() != "APIService" { // the server writes its status
					all += c.read(refOf(o)).GetResourceVersion() + " "
				}
			}
			return all
		}
		before := versions()
		if c.apply(addon, Options{Overwrite: true}); versions() != before {
			c.t.Errorf("a second Apply wrote to %s", addon.Name)
		}
	}
	off := c.load(templates.NodeLocal, "", Facts{})
	if c.settle(off); c.read(apps("DaemonSet", "node-local-dns")) != nil {
		c.t.Error("the cache outlived its setting")
	}
}

func testDrift(c cluster) {
	dns := c.load(templates.DNS, "", Facts{})
	c.settle(dns)
	if err := c.delete(c.t.Context(), core("Service", "kube-dns")); err != nil {
		c.t.Fatal(err)
	}
	c.patch(apps("Deployment", "coredns"), "kubectl-edit",
		`{"spec":{"template":{"spec":{"containers":[{"name":"coredns","readinessProbe":null}]}}}}`)
	c.expect(dns, machine.Addon{
		Missing: []string{"Service kube-system/kube-dns"}, Changed: []string{"Deployment kube-system/coredns"},
	})
	c.settle(dns)
	c.patch(apps("Deployment", "coredns"), "kubectl-rollout",
		`{"spec":{"template":{"metadata":{"annotations":{"restartedAt":"now"}}}}}`)
	c.expect(dns, machine.Addon{})
}

func testHandEdits(c cluster) {
	dns, deployment := c.load(templates.DNS, "", Facts{}), apps("Deployment", "coredns")
	c.settle(dns)
	c.patch(core("ConfigMap", "coredns"), "kubectl-edit", `{"data":{"Corefile":"mine"}}`)
	c.patch(deployment, "kubectl", `{"spec":{"replicas":7}}`, "scale")
	edited := machine.Addon{Edited: []string{"ConfigMap kube-system/coredns", "Deployment kube-system/coredns"}}
	c.expect(dns, edited)

	dns = c.load(templates.DNS,
		"dns: {upstreamnameservers: [192.0.2.53], options: {coredns_priority_class_name: high}}", Facts{})
	c.apply(dns, Options{})
	edited.Conflicts = edited.Edited[:1]
	c.expect(dns, edited)
	got := fmt.Sprintln(c.field(core("ConfigMap", "coredns"), "data", "Corefile"),
		c.field(deployment, "spec", "replicas"),
		c.field(deployment, "spec", "template", "spec", "priorityClassName"))
	if got != "mine 7 high\n" {
		c.t.Errorf("got %q, want the edits and the new setting", got)
	}
	c.apply(dns, Options{Overwrite: true})
	c.expect(dns, machine.Addon{})
	corefile := c.field(core("ConfigMap", "coredns"), "data", "Corefile")
	if !strings.Contains(corefile.(string), "192.0.2.53") {
		c.t.Errorf("Overwrite left %q", corefile)
	}
}

func testNodeBinding(c cluster) {
	binding := ref{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "ClusterRoleBinding", Name: "system:node"}
	own := c.load(templates.RBAC, "", Facts{})
	if c.settle(c.load(templates.RBAC, "", Facts{SharedNodeIdentity: true})); c.field(binding, "subjects") == nil {
		c.t.Error("kubelets that share an identity have no rights")
	}
	c.settle(own)
	c.patch(binding, "rke", `{"subjects":[{"kind":"Group","name":"system:nodes"}]}`)
	c.expect(own, machine.Addon{Changed: []string{"ClusterRoleBinding system:node"}})
	if c.settle(own); c.field(binding, "subjects") != nil {
		c.t.Error("every node can still read every Secret")
	}
}

func testSettings(c cluster) {
	tuned := string(must(os.ReadFile("../../../templates/testdata/tuned.yml")))
	for _, settings := range []string{tuned, "ingress: {network_mode: none}", ""} {
		for _, addon := range must(Load(c.t.Context(), resolved(c.t, twoNodes+settings), Facts{}, nil)) {
			c.settle(addon)
		}
	}
}

func userAddon(manifest string) templates.Addon {
	return templates.Addon{Name: templates.User, User: true, Objects: must(templates.Parse([]byte(manifest)))}
}

const widgets = `
{apiVersion: example.com/v1, kind: Widget, metadata: {name: one, namespace: shop}, spec: {size: 1, parts: [{name: a}]}}
---
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: swordfish}}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: respelt, namespace: shop},
  spec: {limits: [{type: Container, max: {cpu: 2000m}}]}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop, namespace: ignored}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

func testUser(c cluster) {
	user := userAddon(widgets)
	if missing := c.look(user).Missing; len(missing) != 5 {
		c.t.Errorf("missing: %v", missing)
	}
	c.settle(user)
	inventory := fmt.Sprint(c.read(inventoryOf(user)))
	if strings.Contains(inventory, "swordfish") || strings.Contains(inventory, "c3dvcmRmaXNo") {
		c.t.Errorf("the inventory holds the Secret: %s", inventory)
	}
	c.patch(core("Secret", "login"), "kubectl-edit", `{"stringData":{"password":"other"}}`)
	c.expect(user, machine.Addon{Changed: []string{"Secret kube-system/login"}})
	c.settle(user)

	none := userAddon("")
	c.apply(none, Options{})
	c.expect(none, machine.Addon{
		Dropped: []string{"Widget shop/one", "Secret kube-system/login", "LimitRange shop/respelt"},
	})
	if err := c.Prune(c.t.Context(), none); err != nil {
		c.t.Fatal(err)
	}
	c.expect(none, machine.Addon{})
	for i, o := range user.Objects {
		live := c.read(refOf(o))
		if kept := live != nil && live.GetDeletionTimestamp() == nil; kept != (i >= 3) {
			c.t.Errorf("%s kept: %v", refOf(o), kept)
		}
	}
}

func testUserErrors(c cluster) {
	pin := userAddon(`{apiVersion: v1, kind: Secret, metadata: {name: pin}, data: {pin: 987654}}`)
	err := c.Apply(c.t.Context(), pin, Options{})
	if wantError(c.t, err, "Secret kube-system/pin"); strings.Contains(err.Error(), "987654") {
		c.t.Errorf("the error holds the Secret: %v", err)
	}
	err = c.Apply(c.t.Context(), userAddon(`{apiVersion: v1, kind: Service, metadata: {name: portless}}`), Options{})
	wantError(c.t, err, "Service kube-system/portless", "spec.ports")
	old := userAddon(`{apiVersion: extensions/v1beta1, kind: Ingress, metadata: {name: old}}`)
	err = c.Apply(c.within(2*time.Second), old, Options{})
	wantError(c.t, err, "Ingress old", "does not serve")
}

// Load takes only the pinned manifests, so this goes to Render.
func testOwnCalico(c cluster) {
	testCalico(c, func(_ config.Version, plugin, settings string) templates.Addon {
		addons := must(templates.Render(templates.Input{
			Cluster:   resolved(c.t, twoNodes+settings),
			Downloads: map[string][]byte{templates.Network: rke1test.Calico(plugin)},
		}))
		return addons[slices.IndexFunc(addons, func(a templates.Addon) bool { return a.Name == templates.Network })]
	})
}

func testRealCalico(c cluster) {
	dir := shareddir.Path(c.t, "manifests")
	testCalico(c, func(version config.Version, plugin, settings string) templates.Addon {
		file := filepath.Join(dir, "calico-"+config.CalicoFor(version), plugin+".yaml")
		return c.load(templates.Network, settings+fmt.Sprintf("  manifest: %q", file), Facts{})
	})
}

func testCalico(c cluster, load func(version config.Version, plugin, settings string) templates.Addon) {
	const rke1Binding = `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding,
  metadata: {name: canal-calico}, roleRef: {kind: ClusterRole, name: calico}}`
	// An earlier run on this server leaves a binding of that name.
	if err := c.delete(c.t.Context(), refOf(must(templates.Parse([]byte(rke1Binding)))[0])); err != nil {
		c.t.Fatal(err)
	}
	c.create(rke1Binding)
	for _, version := range []config.Version{{Major: 1, Minor: 33, Patch: 4}, {Major: 1, Minor: 34, Patch: 3}} {
		for _, plugin := range []string{"canal", "calico"} {
			settings := fmt.Sprintf("kubernetes_version: %s\nnetwork:\n  plugin: %s\n", version, plugin)
			c.settle(load(version, plugin, settings))
		}
	}
}

func testNginx(c cluster) {
	file := os.Getenv("RKE_TEST_NGINX_MANIFEST")
	if file == "" {
		c.t.Skip("skipped: set RKE_TEST_NGINX_MANIFEST to a copy of the pinned ingress-nginx manifest")
	}
	settings := fmt.Sprintf("ingress:\n  provider: nginx\n  manifest: %q\n", file)
	c.settle(c.load(templates.Ingress, settings, Facts{}))
	c.settle(c.load(templates.Ingress, settings+`
  network_mode: hostNetwork
  options: {use-gzip: "true"}
  extra_args: {enable-ssl-passthrough: ""}
  tolerations: [{key: edge, operator: Exists}]
  extra_volumes: [{name: cache, emptyDir: {}}]
  extra_volume_mounts: [{name: cache, mountPath: /cache}]`, Facts{}))
	controller := apps("DaemonSet", "nginx-ingress-controller")
	controller.Namespace = "ingress-nginx"
	selector := fmt.Sprint(c.field(controller, "spec", "selector", "matchLabels"))
	if selector != "map[app:ingress-nginx]" {
		c.t.Errorf("the selector is %s, not RKE1's", selector)
	}
	c.recordAsRKE1("rke-ingress-controller", nginxController)
	c.settle(c.load(templates.Ingress, settings, Facts{}))
	if pod := fmt.Sprint(c.field(controller, "spec", "template")); !strings.Contains(pod, "--enable-metrics=true") {
		c.t.Errorf("the defaults of RKE1's controller are lost: %s", pod)
	}
	if c.settle(c.load(templates.Ingress, "", Facts{})); c.read(controller) != nil {
		c.t.Error("ingress-nginx still holds the host ports")
	}
}
