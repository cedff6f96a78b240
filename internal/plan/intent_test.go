package plan_test

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	loop "rke/internal/run"
	"rke/internal/tools/plantest"
)

const twoNodes = `nodes:
- {address: 192.0.2.1, hostname_override: n1, user: u, role: [etcd, controlplane, worker]}
- {address: 192.0.2.2, hostname_override: n2, user: u, role: [worker]}
`

func setFile(t testing.TB, w *plan.World, text string) {
	t.Helper()
	file, report := config.Parse([]byte(text))
	if err := errors.Join(report.Err("cluster.yml"), w.Resolve(*file)); err != nil {
		t.Fatal(err)
	}
}

// predictUp starts a new journal.
func predictUp(t testing.TB, w *plan.World) error {
	w.Journal = plan.Journal{}
	return loop.Loop(t.Context(), w, &loop.Predictor{World: w})
}

func bootBlankHosts(w *plan.World) {
	for _, h := range w.Hosts {
		if h.Engine.ID != "" {
			continue
		}
		h.Unreachable, h.Prefix, h.Engine = "", "/", machine.Engine{ID: h.Name(), Arch: "amd64"}
		h.Instances, h.Problems = map[string]machine.Instance{}, map[string]string{}
		h.Disk.System.ContainerdPath = "/usr/bin/containerd"
	}
	w.SetConfig(w.Config)
}

func builtFrom(t testing.TB, text string) *plan.World {
	t.Helper()
	w := plantest.Blank(t)
	setFile(t, w, text)
	bootBlankHosts(w)
	if err := predictUp(t, w); err != nil {
		t.Fatal(err)
	}
	return w
}

// wantRefusal also checks that no step came before it. With no text the run must succeed.
func wantRefusal(t *testing.T, w *plan.World, text string) {
	t.Helper()
	switch err := predictUp(t, w); {
	case text == "" && err != nil:
		t.Errorf("legal work was refused: %v", err)
	case text != "" && (err == nil || !strings.Contains(err.Error(), text) || !w.Journal.Empty()):
		t.Errorf("got %v after %q, want %q at once", err, w.Journal.Standing(), text)
	case err != nil && strings.Contains(err.Error(), "hunter2"):
		t.Errorf("a secret is told: %v", err)
	}
}

func TestAMistypedKeyStopsTheRun(t *testing.T) {
	t.Parallel()
	const file = twoNodes + `
authentication: {strategy: x509|webhook, webhook: {config_file: "clusters: [name: hunter2]"}}
services:
  kubelet: {extra_binds: ["/data:/data"], extra_env: [PROXY=hunter2]}
  scheduler: {extra_env: [{LEVEL: high}]}
  kube-api:
    secrets_encryption_config:
      enabled: true
      custom_config:
        resources:
        - resources: [secrets]
          providers: [{aescbc: {keys: [{name: a, secret: AAAAAAAAAAAAAAAAAAAAAA==}]}}]
`
	built := builtFrom(t, file)
	for _, c := range []struct{ from, to, want string }{
		{"services:", "servics:", `cluster.yml:6: unknown key "servics" is ignored, which would undo services.`},
		{"hostname_override: n2", "hostname_overide: n2", "undo nodes[192.0.2.2].hostname_override"},
		{"extra_env: [PROXY", "extra_evn: [PROXY", "undo services.kubelet.extra_env"},
		{"extra_env: [{", "extra_evn: [{", "undo services.scheduler.extra_env"},
		{"config_file", "configfile", "undo authentication.webhook.config_file"},
		{"custom_config", "custom_confg", "undo services.kube-api.secrets_encryption_config.custom_config"},
		{"services:", "owner: me\nservices:", ""},
		{`extra_binds: ["/data:/data"]`, "note: gone", ""},
		{"  scheduler: {extra_env: [{LEVEL: high}]}", "  kubeproxy: {extra_evn: [NEW=1]}", ""},
	} {
		t.Run(c.to, func(t *testing.T) {
			w := built.Copy()
			setFile(t, w, strings.Replace(file, c.from, c.to, 1))
			wantRefusal(t, w, c.want)
		})
	}
	t.Run("a new cluster has nothing to undo", func(t *testing.T) {
		builtFrom(t, strings.Replace(file, "  kubelet:", "  kublet:", 1))
	})
}

func TestAWarningIsNotAllThatGuardsAHostOrAProtection(t *testing.T) {
	t.Parallel()
	const third = "{address: 192.0.2.3, user: u, role: [worker]}"
	built, api := builtFrom(t, twoNodes), twoNodes+"services:\n  kube-api:\n    "
	first, _, _ := strings.Cut(twoNodes, "- {address: 192.0.2.2")
	for file, want := range map[string]string{
		first + "- address: 192.0.2.2\n  role: [worker]\n  address: 192.0.2.3\n":      "takes the place of n2",
		"nodes: [{address: 192.0.2.2}]\n" + first:                                     "takes the place of n2",
		"nodes: [" + third + "]\n" + twoNodes:                                         "",
		api + "secrets_encryption_confg: {enabled: true}":                             "enabled would not take effect",
		twoNodes + "pod_security_configuration: restricted":                           "would not take effect",
		twoNodes + "pod_security_configuration: baseline":                             "would not take effect",
		twoNodes + "services: {etcd: {encrypt_to: [age1]}}":                           "would not take effect",
		twoNodes + "services: {etcd: {backup_config: {encypt_to: age1}}}":             "would not take effect",
		api + "pod_security_policy: true\n    pod_security_configuration: baseline":   "",
		api + "secrets_encryption_confg: {enabled: Yes}":                              "enabled would not take effect",
		api + "secrets_encryption_confg: {enabled: false}":                            "",
		api + "pod_security_policy: true":                                             "would restrict no pod",
		api + "pod_security_policy: true\n    pod_security_configuration: restricted": "",
	} {
		w := built.Copy()
		setFile(t, w, file)
		wantRefusal(t, w, want)
	}
}

func TestADroppedProtectionHoldsUpNoRestore(t *testing.T) {
	t.Parallel()
	o := withCluster(t, "n1:ecw")
	o.file.set("services.kube-api.pod_security_policy", "true")
	o.beginRestore()
	if outcome := o.upWith(faults{}); !outcome.done() {
		o.fail("the restore does not finish")
	}
	o.expectRefusal(o.upWith(faults{}), "would restrict no pod")
}

func TestUpdateOnlyTakesNothingFromTheCore(t *testing.T) {
	t.Parallel()
	const third = "- {address: 192.0.2.3, hostname_override: n3, user: u, role: [etcd, controlplane]}\n"
	built := builtFrom(t, twoNodes+third)
	for name, c := range map[string]struct{ file, want string }{
		"a host is missing": {twoNodes, "leaves out n3 (192.0.2.3)"},
		"a role is missing": {twoNodes + strings.Replace(third, "etcd, ", "", 1), "takes a role from n3"},
		"a role is added":   {strings.Replace(twoNodes, "[worker]", "[etcd, worker]", 1) + third, ""},
		"a worker leaves":   {strings.Replace(twoNodes, "- {address: 192.0.2.2", "#", 1) + third, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := built.Copy()
			w.Scope.UpdateOnly = true
			setFile(t, w, c.file)
			// It is applied again under the lock.
			if err := errors.Join(w.ApplyScope(), w.ApplyScope()); err != nil {
				t.Fatal(err)
			}
			wantRefusal(t, w, c.want)
		})
	}
}

func TestAnUpgradeStopsAtAChartsKubeVersion(t *testing.T) {
	t.Parallel()
	built := builtFrom(t, twoNodes+"kubernetes_version: v1.33.4")
	release := func(allowed string) plan.Helm {
		return plan.Helm{Releases: []machine.HelmRelease{{Name: "cattle/rancher", Chart: "r 2", KubeVersion: allowed}}}
	}
	unreadable := plan.Helm{Releases: []machine.HelmRelease{{Name: "a/b", Unreadable: true}}}
	const flag = "--ignore-helm-kube-version"
	for name, c := range map[string]struct {
		helm          plan.Helm
		to            string
		ignore, warns bool
		want          string
	}{
		"past it":          {helm: release("< 1.34.0-0"), to: "v1.34.9", want: flag},
		"past its patch":   {helm: release("<= 1.33.4"), to: "v1.33.13", want: "cattle/rancher: chart r 2 needs"},
		"with the flag":    {helm: release("< 1.34.0-0"), to: "v1.34.9", ignore: true, warns: true},
		"within it":        {helm: release("< 1.34.0-0"), to: "v1.33.13"},
		"past it already":  {helm: release("< 1.30.0-0"), to: "v1.34.9", warns: true},
		"a broken record":  {helm: unreadable, to: "v1.34.9", warns: true},
		"unknown":          {helm: plan.Helm{Problem: "timed out"}, to: "v1.34.9", want: flag},
		"unknown, a patch": {helm: plan.Helm{Problem: "timed out"}, to: "v1.33.13", warns: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := built.Copy()
			w.Helm, w.Request.IgnoreHelm = c.helm, c.ignore
			setFile(t, w, twoNodes+"kubernetes_version: "+c.to)
			if warnings := w.HelmWarnings(); c.want == "" && (len(warnings) > 0) != c.warns {
				t.Errorf("the warnings are %q", warnings)
			}
			wantRefusal(t, w, c.want)
		})
	}
}

func TestSummaries(t *testing.T) {
	t.Parallel()
	const encrypted = "services: {kube-api: {secrets_encryption_config: {enabled: true}}}\n"
	const file = twoNodes + encrypted + "kubernetes_version: v1.33.13\n"
	built := builtFrom(t, file)
	got := plan.Outlook(built.Journal.Effects())
	if !slices.Equal(got, []string{"Nothing is restarted, drained or erased"}) {
		t.Errorf("a new cluster: %q", got)
	}
	for _, c := range []struct{ from, to, want string }{
		{"role: [worker]", "role: [worker], labels: {a: b}", "Nothing is restarted, drained or erased"},
		{"services: {", "upgrade_strategy: {drain: true}\nservices: {kubelet: {extra_args: {v: 3}}, ",
			"Drained: n1, n2|Restarted: kubelet on n1, n2|Nothing is erased"},
		{"- {address: 192.0.2.2", "#",
			"Erased: n2 (192.0.2.2) (cannot be undone)|Nodes deleted: n2|Drained: n2|Nothing is restarted"},
		{"enabled: true", "enabled: false",
			"Decrypted: secrets (cannot be undone)|Restarted: kube-apiserver"},
		{"override: n2", "override: w2", "Nodes renamed: n2 to w2|Drained: w2|Restarted: "},
		{"services: {", "services: {containerd: {root: /data}, ", "Drained: n1, n2|Restarted: "},
		{"v1.33.13", "v1.34.9", "Upgraded to: v1.34.9 (cannot be undone)|Restarted: etcd"},
	} {
		w := built.Copy()
		setFile(t, w, strings.Replace(file, c.from, c.to, 1))
		err := predictUp(t, w)
		if got := strings.Join(plan.Outlook(w.Journal.Effects()), "|"); err != nil || !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %q and %v, want %q", c.to, got, err, c.want)
		}
		checkInterruptionsAreListed(t, built, w)
	}
	w := built.Copy()
	w.Request.RotateKey = true
	if err := predictUp(t, w); err != nil || !strings.HasPrefix(plan.Summary(w.Journal.Effects())[0], "Restarted") {
		t.Errorf("a new key decrypts nothing, but got %v and %v", w.Journal.Effects(), err)
	}
}

func checkInterruptionsAreListed(t *testing.T, before, after *plan.World) {
	t.Helper()
	for _, h := range before.Hosts {
		for name, instance := range h.Instances {
			listed := slices.ContainsFunc(after.Journal.Effects(), func(e plan.Effect) bool {
				return e.Address == h.Node.Address && (e.Target == name || e.Kind == plan.Erases)
			})
			if replaced := after.Host(h.Node.Address).Instances[name].ID != instance.ID; replaced != listed {
				t.Errorf("%s on %s: replaced is %t, but the summary is %v",
					name, h.Name(), replaced, after.Journal.Effects())
			}
		}
	}
}

func TestASummaryOfManyHostsIsShort(t *testing.T) {
	var effects []plan.Effect
	for i := range 1000 {
		for _, name := range []string{"kubelet", "kube-proxy"} {
			effects = append(effects, plan.Effect{Kind: plan.Restarts, Host: fmt.Sprintf("w%03d", i), Target: name})
		}
	}
	const want = "Restarted: kubelet, kube-proxy on w000, w001, w002, w003, w004, w005, w006 and 993 more"
	if got := plan.Summary(effects); !slices.Equal(got, []string{want}) {
		t.Errorf("got %q", got)
	}
}

func TestWhateverTakesSomethingDownIsInTheSummary(t *testing.T) {
	w := plantest.Built(t)
	for _, kind := range plan.Kinds() {
		for _, name := range []string{machine.Etcd, machine.APIServer, machine.Kubelet, machine.Containerd} {
			a := plan.Action{Kind: kind, Host: "192.0.2.1", Name: name}
			if a.TakesDown() == 0 {
				continue
			}
			effects := w.Effects(a)
			unnamed := plan.NewReviewed("plan.json", w.ClusterRef(), nil).Check(effects)
			if len(plan.Summary(effects)) == 0 || a.TakesDown()&plan.Pods != 0 && unnamed == nil {
				t.Errorf("%s %s has the effects %v", kind, name, effects)
			}
		}
	}
}

// reviewedEdits each erase, drain or decrypt something.
var reviewedEdits = map[string]func(*operator){
	"a worker leaves":    func(o *operator) { o.file.nodes = o.file.nodes[:3] },
	"a member leaves":    func(o *operator) { o.file.nodes = o.file.nodes[1:] },
	"a member's role":    func(o *operator) { o.file.nodes[2] = "n3:cw" },
	"a roll with drains": func(o *operator) { o.file.strategy, o.file.args["kubelet"] = "drain: true", "v: 3" },
	"decryption":         func(o *operator) { o.file.encrypt = false },
}

func TestAReviewedPlanHoldsThroughAKill(t *testing.T) {
	t.Parallel()
	base := withCluster(t, "n1:ecw n2:ecw n3:ecw n4:w")
	base.file.encrypt = true
	base.mustFinish(faults{})
	for name, edit := range reviewedEdits {
		t.Run(name, func(t *testing.T) {
			edited := base.clone()
			edited.t = t
			edit(edited)
			dry := edited.clone().open(faults{})
			dry.predict()
			reviewed := plan.NewReviewed("plan.json", dry.world.ClusterRef(), dry.world.Journal.Effects())
			for kill := 1; ; kill += 3 {
				o := edited.clone()
				o.request.Reviewed = reviewed
				if outcome := o.up(faults{Seed: uint64(kill), CrashAt: kill}); outcome.done() {
					break
				} else if !outcome.crashed {
					o.fail("the plan's own run failed")
				}
				o.request.Reviewed = reviewed
				o.mustFinish(faults{Seed: uint64(kill)})
			}

			edited.request.Reviewed = plan.NewReviewed("plan.json", reviewed.Cluster, nil)
			r := edited.open(faults{})
			if outcome := r.converge(); !outcome.says("plan.json does not name") {
				edited.fail("a plan that names nothing let the run through")
			}
			if err := edited.request.Reviewed.Check(r.world.Journal.Effects()); err != nil {
				edited.fail("the gate came too late: %v", err)
			}
		})
	}
}

func TestAPlanIsForOneCluster(t *testing.T) {
	erase := []plan.Effect{{Kind: plan.Erases, Address: "192.0.2.2"}}
	ask := func(w *plan.World, of plan.ClusterRef) error {
		_, err := w.SetRequest(plan.Request{Reviewed: plan.NewReviewed("plan.json", of, erase)})
		return err
	}
	blank, ours, theirs := plantest.Blank(t), plantest.Built(t), plantest.Built(t)
	for _, w := range []*plan.World{blank, theirs} {
		if err := ask(w, ours.ClusterRef()); err == nil || !strings.Contains(err.Error(), "another cluster") {
			t.Errorf("got %v", err)
		}
	}
	for _, w := range []*plan.World{blank, ours} {
		if err := ask(w, w.ClusterRef()); err != nil || w.Request.Reviewed.Check(erase) != nil {
			t.Errorf("its own plan: %v", err)
		}
	}
	if err := ask(ours, blank.ClusterRef()); err != nil || ours.Request.Reviewed.Check(erase) == nil {
		t.Errorf("the plan that began the cluster must serve to finish it, and to erase nothing more: %v", err)
	}
}

func TestARestoreSaysThatItTrustsARetiredCA(t *testing.T) {
	t.Parallel()
	w := plantest.Built(t)
	first := w.Record
	rotate := func(r plan.Rotation) {
		w.Now, w.Request.Rotation = w.Now.Add(time.Hour), &r
		if err := predictUp(t, w); err != nil {
			t.Fatal(err)
		}
		w.Request.Rotation = nil
	}
	want := func(when, got, text string) {
		t.Helper()
		if (got == "") != (text == "") || !strings.Contains(got, text) {
			t.Errorf("%s: got %q, want %q", when, got, text)
		}
	}
	rotate(plan.Rotation{})
	want("new leaves", w.RetiredCAWarning(first), "")
	stale := w.Copy()
	rotate(plan.Rotation{CA: true})
	overlap := w.Record
	want("during the overlap", w.RetiredCAWarning(first), "--rotate-ca")
	want("both in the overlap", w.RetiredCAWarning(overlap), "")
	rotate(plan.Rotation{Finish: true})
	want("afterwards", w.RetiredCAWarning(first), "--rotate-ca")
	want("a snapshot of the overlap", w.RetiredCAWarning(overlap), "run `rke cert rotate --finish`")
	want("a newer snapshot", stale.RetiredCAWarning(w.Record), "")

	file, _ := config.Parse([]byte(twoNodes))
	if err := w.BeginRestore(*file, first, plan.Database{Name: "old", Digest: "old"}); err != nil {
		t.Fatal(err)
	}
	if err := predictUp(t, w); err != nil {
		t.Fatal(err)
	}
	want("the summary", plan.Summary(w.Journal.Effects())[0],
		"trusted again, until you run: `rke cert rotate --rotate-ca`")
}

func TestADryRunLeavesTheOriginalOfACopyAlone(t *testing.T) {
	t.Parallel()
	for name, edit := range reviewedEdits {
		o := withCluster(t, "n1:ecw n2:ecw n3:ecw n4:w")
		edit(o)
		o.file.version = "v1.34.9"
		o.request.Rotation = &plan.Rotation{}
		w := o.open(faults{}).world
		before, other := dump(w), w.Copy()
		if finished, refusal := loop.Preview(t.Context(), other); !finished || other.Journal.Empty() {
			t.Errorf("%s: the dry run stopped: %v", name, refusal)
		}
		if dump(w) != before || dump(other) == before {
			t.Errorf("%s: the original changed, or the copy did not", name)
		}
	}
}

// dump prints the world and what its pointers lead to.
func dump(w *plan.World) string {
	text := fmt.Sprint(*w, *w.Config, reflect.ValueOf(w.Record.Config).Elem(), w.Record.Keys.Etcd)
	for _, h := range w.Hosts {
		text += fmt.Sprint(*h)
	}
	return text
}

func TestAPreviewDoesNotRefuseOnAGuess(t *testing.T) {
	t.Parallel()
	o := withCluster(t, "n1:ecw n2:ecw n3:ecw")
	o.server("n1").down, o.server("n2").down = true, true
	o.react()
	if finished, refusal := loop.Preview(t.Context(), o.open(faults{}).world.Copy()); finished || refusal != nil {
		t.Errorf("only the real wait can tell that the quorum is lost, but got %v", refusal)
	}
}
