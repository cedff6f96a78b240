package cluster

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/templates"
)

// remake leaves a container of the first host as if it had been made from other settings.
func remake(s *Session, name string, change func(*machine.Instance)) {
	instances := s.world.Hosts[0].Instances
	instance := instances[name]
	change(&instance)
	instance.Labels[machine.SpecLabel] = "another"
	instances[name] = instance
}

func withOldFlag(i *machine.Instance) { i.Args = append(slices.Clone(i.Args), "--old") }

func editFile(s *Session, change func(*config.Cluster)) {
	file := *s.world.Config
	change(&file)
	s.world.SetConfig(&file)
}

func spoilHostFile(s *Session, path string) {
	h := s.world.Hosts[0]
	s.world.Wrote(h, map[string]machine.File{path: {Content: []byte("other"), Mode: 0o600}}, nil)
}

func TestWhatComesFromANewRKE(t *testing.T) {
	const scheduler, kubeconfig = machine.Scheduler, "ssl/kubecfg-kube-scheduler.yaml"
	oldFlag := func(s *Session) { remake(s, scheduler, withOldFlag) }
	oldDigest := func(s *Session) { remake(s, scheduler, func(*machine.Instance) {}) }
	drift := func(s *Session) { spoilHostFile(s, kubeconfig) }
	newFlag := func(s *Session) {
		editFile(s, func(c *config.Cluster) { c.Services.Scheduler.ExtraArgs = map[string]string{"v": "4"} })
	}
	secret := func(s *Session) {
		editFile(s, func(c *config.Cluster) { c.Services.Scheduler.ExtraEnv = []string{"A=b"} })
	}
	secretFlag := func(s *Session) {
		editFile(s, func(c *config.Cluster) { c.Services.Scheduler.ExtraArgs = map[string]string{"a-token": "new"} })
		remake(s, scheduler, func(i *machine.Instance) { i.Args = append(slices.Clone(i.Args), "--a-token=old") })
	}
	stopped := func(s *Session) { remake(s, scheduler, func(i *machine.Instance) { i.Running = false }) }
	removed := func(s *Session) { delete(s.world.Hosts[0].Instances, scheduler) }
	oldVersion := func(s *Session) {
		remake(s, scheduler, func(i *machine.Instance) { i.Labels[machine.VersionLabel], i.Image = "v1.37.0", "old" })
	}
	sameRKE := func(s *Session) { s.world.Request.AgentVersions[""] = "old" }
	type causes []func(*Session)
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
			s := madeByOldRKE(t)
			if _, read := s.world.Hosts[0].Want.Components[scheduler].Files[kubeconfig]; !read {
				t.Fatalf("the scheduler does not read %s", kubeconfig)
			}
			for _, cause := range c.causes {
				cause(s)
			}
			expectMarks(t, s, c.marked, scheduler)
		})
	}
}

// madeByOldRKE is a cluster that runs the snapshot agent of another version.
func madeByOldRKE(t *testing.T) *Session {
	s := predictedCluster(t)
	s.world.Request.AgentVersions = map[string]string{"": "old"}
	s.world.SetConfig(s.world.Config)
	if err := s.predictRun(t.Context(), &Plan{}, false, nil); err != nil {
		t.Fatal(err)
	}
	s.world.Request.AgentVersions = map[string]string{"": "new"}
	s.world.SetConfig(s.world.Config)
	return s
}

// expectMarks checks every planned change to these targets; there must be one for each.
func expectMarks(t *testing.T, s *Session, marked bool, targets ...string) {
	t.Helper()
	s.world.API.Known = false // there is no API server to compare add-ons with
	found, err := s.newRKE(t.Context())
	s.world.API.Known = true
	result := Plan{newRKE: found}
	if err := errors.Join(err, s.predictRun(t.Context(), &result, false, nil)); err != nil {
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
	s := madeByOldRKE(t)
	w, h := s.world, s.world.Hosts[0]
	r, older := w.Record, w.EtcdVersion()
	older.Patch--
	r.EtcdVersion = older.String()
	w.SetRecord(r, w.StateFile)
	etcd := h.Instances[machine.Etcd]
	etcd.Container = w.Container(plan.Step{Action: plan.Action{Host: h.Node.Address, Name: machine.Etcd}})
	h.Instances[machine.Etcd] = etcd
	expectMarks(t, s, true, "etcd-version", machine.Etcd, machine.Snapshots)
}

func TestANewFormatComesFromANewRKE(t *testing.T) {
	s := predictedCluster(t)
	format := fmt.Sprintf(`"formatVersion": %d`, record.Format)
	file := []byte(strings.Replace(string(s.world.StateFile), format, `"formatVersion": 1`, 1))
	for _, h := range s.world.Hosts {
		h.Disk.Files[machine.OwnerFile] = machine.File{Content: []byte(s.world.Record.ID() + "\n")}
		h.Disk.Files[machine.StateCopyFile] = machine.File{Content: file}
	}
	s.world.SetRecord(fromFixture(record.Decode(file)), file)
	expectMarks(t, s, true, "settings")
}

func TestAddonsAreComparedWithoutEditsOrSecrets(t *testing.T) {
	s := predictedCluster(t)
	dns := templates.Digest(s.addon(templates.DNS).Objects)
	editFile(s, func(c *config.Cluster) {
		c.DNS.UpstreamNameservers = []string{"192.0.2.53"}
		c.Ingress.ExtraEnvs = []map[string]any{{"name": "KEY", "value": "secret"}}
		c.AddonsInclude = []string{"absent.yaml"}
	})
	addons, err := s.comparableAddons(t.Context(), s.world.Unedited(), s.world.WithoutSecrets())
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
