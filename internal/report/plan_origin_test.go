package report

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"rke/internal/fleet"
	"rke/internal/observe"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/internal/run"
	"rke/internal/tools/plantest"
	"rke/templates"
)

// remake leaves a container of the first host as if it had been made from other settings.
func remake(w *plan.World, name string, change func(*machine.Instance)) {
	instances := w.Hosts[0].Instances
	instance := instances[name]
	change(&instance)
	instance.Labels[machine.SpecLabel] = "another"
	instances[name] = instance
}

func withOldFlag(i *machine.Instance) { i.Args = append(slices.Clone(i.Args), "--old") }

func editFile(w *plan.World, change func(*config.Cluster)) {
	file := *w.Config
	change(&file)
	w.SetConfig(&file)
}

func spoilHostFile(w *plan.World, path string) {
	h := w.Hosts[0]
	w.Wrote(h, map[string]machine.File{path: {Content: []byte("other"), Mode: 0o600}}, nil)
}

func TestWhatComesFromANewRKE(t *testing.T) {
	const scheduler, kubeconfig = machine.Scheduler, "ssl/kubecfg-kube-scheduler.yaml"
	oldFlag := func(w *plan.World) { remake(w, scheduler, withOldFlag) }
	oldDigest := func(w *plan.World) { remake(w, scheduler, func(*machine.Instance) {}) }
	drift := func(w *plan.World) { spoilHostFile(w, kubeconfig) }
	newFlag := func(w *plan.World) {
		editFile(w, func(c *config.Cluster) { c.Services.Scheduler.ExtraArgs = map[string]string{"v": "4"} })
	}
	secret := func(w *plan.World) {
		editFile(w, func(c *config.Cluster) { c.Services.Scheduler.ExtraEnv = []string{"A=b"} })
	}
	secretFlag := func(w *plan.World) {
		editFile(w, func(c *config.Cluster) { c.Services.Scheduler.ExtraArgs = map[string]string{"a-token": "new"} })
		remake(w, scheduler, func(i *machine.Instance) { i.Args = append(slices.Clone(i.Args), "--a-token=old") })
	}
	stopped := func(w *plan.World) { remake(w, scheduler, func(i *machine.Instance) { i.Running = false }) }
	removed := func(w *plan.World) { delete(w.Hosts[0].Instances, scheduler) }
	oldVersion := func(w *plan.World) {
		remake(w, scheduler, func(i *machine.Instance) { i.Labels[machine.VersionLabel], i.Image = "v1.37.0", "old" })
	}
	sameRKE := func(w *plan.World) { w.Request.AgentVersions["amd64"] = "old" }
	type causes []func(*plan.World)
	for name, c := range map[string]struct {
		causes causes
		marked bool
	}{
		"a flag that the old rke set":        {causes{oldFlag}, true},
		"a file that the old rke wrote":      {causes{oldDigest, drift}, true},
		"that flag, and an edit":             {causes{oldFlag, newFlag}, true},
		"that flag, and a secret":            {causes{oldFlag, secret}, true},
		"an edit":                            {causes{newFlag}, false},
		"an edit that the state cannot hold": {causes{secret}, false},
		"a secret that was changed":          {causes{oldDigest, secret}, false},
		"a secret flag that was changed":     {causes{secretFlag}, false},
		"a secret that was dropped":          {causes{oldDigest}, false},
		"a file changed on the host":         {causes{drift}, false},
		"a file changed there, and an edit":  {causes{drift, newFlag}, false},
		"a stopped container":                {causes{oldFlag, stopped}, false},
		"a missing container":                {causes{removed}, false},
		"an unfinished upgrade":              {causes{oldVersion}, false},
		"an unfinished run of this same rke": {causes{oldFlag, sameRKE}, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := madeByOldRKE(t)
			if _, read := w.Hosts[0].Want.Components[scheduler].Files[kubeconfig]; !read {
				t.Fatalf("the scheduler does not read %s", kubeconfig)
			}
			for _, cause := range c.causes {
				cause(w)
			}
			expectMarks(t, w, c.marked, scheduler)
		})
	}
}

// expectMarks checks every planned change to these targets; there must be one for each.
func expectMarks(t *testing.T, w *plan.World, marked bool, targets ...string) {
	t.Helper()
	w.API.Known = false // there is no API server to compare add-ons with
	result := NewPlan("up", plan.ClusterRef{})
	(&Reporter{World: w}).MarkNewRKE(t.Context(), result)
	w.API.Known = true
	add := func(step plan.Step) { result.Add(w, step) }
	if err := run.Loop(t.Context(), w, &run.Predictor{World: w, Before: add}); err != nil {
		t.Fatal(err)
	}
	for _, target := range targets {
		changes := slices.DeleteFunc(slices.Clone(result.Changes), func(c Change) bool { return c.Target != target })
		if len(changes) == 0 || slices.ContainsFunc(changes, func(c Change) bool { return c.FromRKE != marked }) {
			t.Errorf("the changes to %q are %+v, want them marked: %t", target, changes, marked)
		}
	}
}

func TestANewAgentAndPatchOfEtcdComeFromANewRKE(t *testing.T) {
	w := madeByOldRKE(t)
	h := w.Hosts[0]
	r, older := w.Record, w.EtcdVersion()
	older.Patch--
	r.EtcdVersion = older.String()
	w.SetRecord(r, w.StateFile)
	etcd := h.Instances[machine.Etcd]
	etcd.Container = w.Container(plan.Step{Action: plan.Action{Host: h.Node.Address, Name: machine.Etcd}})
	h.Instances[machine.Etcd] = etcd
	expectMarks(t, w, true, "etcd-version", machine.Etcd, machine.Snapshots)
}

func TestANewFormatComesFromANewRKE(t *testing.T) {
	w := plantest.Built(t)
	format := fmt.Sprintf(`"formatVersion": %d`, record.Format)
	file := []byte(strings.Replace(string(w.StateFile), format, `"formatVersion": 1`, 1))
	for _, h := range w.Hosts {
		h.Disk.Files[machine.OwnerFile] = machine.File{Content: []byte(w.Record.ID() + "\n")}
		h.Disk.Files[machine.StateCopyFile] = machine.File{Content: file}
	}
	r, err := record.Decode(file)
	if w.SetRecord(r, file); err != nil {
		t.Fatal(err)
	}
	expectMarks(t, w, true, "settings")
}

func TestAddonsAreComparedWithoutEditsOrSecrets(t *testing.T) {
	w := plantest.Built(t)
	before, err := (&observe.Observer{World: w, Fleet: fleet.New(w.Config, fleet.Options{})}).Addons(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	isDNS := func(a templates.Addon) bool { return a.Name == templates.DNS }
	dns := templates.Digest(before[slices.IndexFunc(before, isDNS)].Objects)
	editFile(w, func(c *config.Cluster) {
		c.DNS.UpstreamNameservers = []string{"192.0.2.53"}
		c.Ingress.ExtraEnvs = []map[string]any{{"name": "KEY", "value": "secret"}}
		c.AddonsInclude = []string{"absent.yaml"}
	})
	addons, err := (&Reporter{World: w}).comparableAddons(t.Context(), w.Unedited(), w.WithoutSecrets())
	if err != nil {
		t.Fatal(err)
	}
	digests := map[string]string{}
	for _, addon := range addons {
		digests[addon.Name] = templates.Digest(addon.Objects)
	}
	if digests[templates.DNS] != dns || digests[templates.Ingress] != "" || digests[templates.User] != "" {
		t.Errorf("got %v, want DNS as %s, and neither the ingress nor the user's", digests, dns)
	}
}

// madeByOldRKE is a cluster that runs the snapshot agent of another version.
func madeByOldRKE(t *testing.T) *plan.World {
	w := plantest.Built(t)
	w.Request.AgentVersions = map[string]string{"amd64": "new"}
	w.SetConfig(w.Config)
	return w
}
