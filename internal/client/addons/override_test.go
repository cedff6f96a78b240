package addons

import (
	"fmt"
	"strings"

	"rke/internal/pure/machine"
	"rke/templates"
)

func ownCorefile(text string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: coredns}, data: {Corefile: " + text + "}}"
}

func inAddons(objects ...string) string {
	return fmt.Sprintf("addons: %q\n", strings.Join(objects, "\n---\n"))
}

// converge applies every add-on once, as `up --prune` would, after which none may differ.
func (c cluster) converge(settings string, options Options) {
	c.t.Helper()
	all := must(Load(c.t.Context(), resolved(c.t, twoNodes+settings), Facts{}, nil))
	if err := c.Prune(c.t.Context(), all[len(all)-1]); err != nil {
		c.t.Fatal(err)
	}
	for _, addon := range all {
		c.apply(addon, options)
	}
	for _, addon := range all {
		c.expect(addon, machine.Addon{})
	}
}

func (c cluster) wantField(want string, r ref, path ...any) {
	c.t.Helper()
	if got := fmt.Sprint(c.field(r, path...)); !strings.Contains(got, want) {
		c.t.Errorf("%s has %v %q, want %q", r, path, got, want)
	}
}

func testOverrides(c cluster) {
	configMap, deployment := core("ConfigMap", "coredns"), apps("Deployment", "coredns")
	settings := inAddons(ownCorefile("first"), ownCorefile("mine"),
		`{apiVersion: apps/v1, kind: Deployment, metadata: {name: coredns, namespace: kube-system}, spec: {replicas: 5,
		  template: {spec: {containers: [{name: coredns, env: [{name: OWN, value: "1"}]}]}}}}`,
		`{apiVersion: v1, kind: Service, metadata: {name: kube-dns}, spec: {ports: [{name: own, port: 53}]}}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding,
		  metadata: {name: "system:node", namespace: ignored}, subjects: [{kind: Group, name: own,
		  apiGroup: rbac.authorization.k8s.io}]}`,
		`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1beta1.metrics.k8s.io},
		  spec: {versionPriority: 7}}`)
	for _, options := range []Options{{}, {Overwrite: true}} {
		c.converge(settings, options)
		c.wantField("mine", configMap, "data", "Corefile")
		c.wantField("5", deployment, "spec", "replicas")
		c.wantField("OWN", deployment, "spec", "template", "spec", "containers")
		c.wantField("UDP", core("Service", "kube-dns"), "spec", "ports")
	}
	file := resolved(c.t, twoNodes+settings)
	if _, scaled := templates.ScaleDNS(must(Load(c.t.Context(), file, Facts{}, nil)), file, 4096); scaled {
		c.t.Error("the user's replicas give way to the number of cores")
	}

	c.patch(configMap, "kubectl-edit", `{"data":{"Corefile":"by hand"}}`)
	dns := c.load(templates.DNS, settings, Facts{})
	c.expect(dns, machine.Addon{Changed: []string{"ConfigMap kube-system/coredns"}})
	c.converge(settings, Options{})
	c.wantField("mine", configMap, "data", "Corefile")

	id := c.read(deployment).GetUID()
	c.converge("", Options{})
	c.wantField("loadbalance", configMap, "data", "Corefile")
	if live := c.read(deployment); live.GetUID() != id || strings.Contains(fmt.Sprint(live.Object["spec"]), "OWN") {
		c.t.Errorf("taken out of addons, the Deployment was replaced or kept the user's fields: %v", live)
	}

	_, err := Load(c.t.Context(), resolved(c.t, twoNodes+inAddons(ownCorefile("[]"))), Facts{}, nil)
	wantError(c.t, err, "ConfigMap kube-system/coredns", "dns add-on", ".data.Corefile")
}

// An earlier rke applied such an object as one of the user's.
func testOverrideWithTwoOwners(c cluster) {
	configMap := core("ConfigMap", "coredns")
	c.converge("", Options{})
	id := c.read(configMap).GetUID()
	c.apply(userAddon(ownCorefile("mine, extra: old")), Options{})
	c.converge(inAddons(ownCorefile("mine, extra: old")), Options{})
	c.converge(inAddons(ownCorefile("next")), Options{})
	if live := c.read(configMap); live.GetUID() != id || fmt.Sprint(live.Object["data"]) != "map[Corefile:next]" {
		c.t.Errorf("it was pruned, or has old fields: %v", live)
	}
	c.converge("", Options{})
}

func testConflicts(c cluster) {
	const corefile, upstream = "ConfigMap kube-system/coredns", "dns: {upstreamnameservers: [192.0.2.53]}\n"
	edited := machine.Addon{Edited: []string{corefile}}
	inConflict := machine.Addon{Edited: edited.Edited, Conflicts: edited.Edited}
	up := func(settings string, facts Facts, want machine.Addon) {
		c.t.Helper()
		dns := c.load(templates.DNS, settings, facts)
		if planned := c.look(dns).Conflicts; len(planned) != len(want.Conflicts) {
			c.t.Fatalf("before applying, the conflicts are %q, want %q", planned, want.Conflicts)
		}
		for range 2 {
			c.apply(dns, Options{})
			c.expect(dns, want)
		}
	}
	for _, hasBaseline := range []bool{true, false} {
		c.converge("", Options{Overwrite: true})
		c.patch(core("ConfigMap", "coredns"), "kubectl-edit", `{"data":{"Corefile":"by hand"}}`)
		up("dns: {node_selector: {a: b}}", Facts{}, edited)
		if !hasBaseline {
			c.patch(core("ConfigMap", "rke-inventory-dns"), "an-earlier-rke", `{"data":{"baselines":null}}`)
		}
		up(upstream, Facts{}, inConflict)
		c.wantField("by hand", core("ConfigMap", "coredns"), "data", "Corefile")
		up("", Facts{}, edited)
		up(upstream, Facts{}, inConflict)
		up(upstream+inAddons(ownCorefile("by hand")), Facts{}, machine.Addon{})
	}

	c.converge("", Options{Overwrite: true})
	c.patch(apps("Deployment", "coredns"), "kubectl", `{"spec":{"replicas":9}}`, "scale")
	scaled := []string{"Deployment kube-system/coredns"}
	up("", Facts{WorkerCores: 512}, machine.Addon{Edited: scaled})
	const more = "dns: {linear_autoscaler_params: {min: 6}, node_selector: {a: b}}"
	up(more, Facts{}, machine.Addon{Edited: scaled, Conflicts: scaled})
	c.converge(more, Options{Overwrite: true})
	c.patch(apps("Deployment", "coredns"), "kubectl", `{"spec":{"replicas":9}}`, "scale")
	up(more, Facts{}, machine.Addon{Edited: scaled})
	c.converge("", Options{Overwrite: true})
}
