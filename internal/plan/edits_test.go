package plan_test

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/encryption"
	"rke/internal/pure/machine"
)

// upWith is up in a world that differs from the model's in what the model has no word for.
func (o *operator) upWith(l faults, edits ...func(*plan.World)) result {
	o.react()
	r := o.open(l)
	o.request = plan.Request{}
	r.world.Config = new(*r.world.Config)
	for _, edit := range edits {
		edit(r.world)
	}
	r.world.SetConfig(r.world.Config)
	return r.converge()
}

func (o *operator) expectRefusal(outcome result, texts ...string) {
	o.expect(outcome, anything, "")
	if slices.ContainsFunc(texts, func(text string) bool { return !outcome.says(text) }) {
		o.fail("the run should say %q", texts)
	}
}

func (o *operator) expectDone(outcome result, watch, want string) {
	if o.expect(outcome, watch, want); !outcome.done() {
		o.fail("the run should have finished")
	}
}

func encryptionBlock(block config.SecretsEncryptionConfig) func(*plan.World) {
	return func(w *plan.World) { w.Config.Services.KubeAPI.SecretsEncryptionConfig = block }
}

var (
	leftOut   = encryptionBlock(config.SecretsEncryptionConfig{})
	customKey = customKeys("mine")
)

// customKeys writes with the first.
func customKeys(names ...string) func(*plan.World) {
	var keys []any
	for _, name := range names {
		secret := base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%16s", name))
		keys = append(keys, map[string]any{"name": name, "secret": secret})
	}
	return encryptionBlock(config.SecretsEncryptionConfig{Enabled: true, CustomConfig: map[string]any{
		"resources": []any{map[string]any{"resources": []any{"secrets"}, "providers": []any{map[string]any{
			"aescbc": map[string]any{"keys": keys},
		}}}},
	}})
}

// The model fails a run in which one API server writes what another cannot read.
func TestAKeyWritesOnlyOnceAKilledRunHasSpreadIt(t *testing.T) {
	t.Parallel()
	built := withCluster(t, "n1:ecw n2:c")
	built.upWith(faults{}, customKeys("a"))
	for crashAt := 1; crashAt < 8; crashAt++ {
		o := built.clone()
		o.upWith(faults{CrashAt: crashAt}, customKeys("a", "b"))
		if !o.upWith(faults{}, customKeys("b", "a")).done() {
			o.fail("the run should have finished")
		}
	}
}

func encrypted(t *testing.T, nodes string) *operator {
	o := withCluster(t, nodes)
	o.file.encrypt = true
	o.mustFinish(faults{})
	return o
}

func (o *operator) rotateKey() {
	o.request.RotateKey = true
	o.mustFinish(faults{})
}

func TestEncryptionThatIsLeftOutStays(t *testing.T) {
	t.Parallel()
	o := encrypted(t, "n1:ecw")
	first := o.record().Encryption.Config
	o.expectDone(o.upWith(faults{}, leftOut), restarts+"|rewrite|encryption", "")

	o.request.RotateKey = true
	o.expectDone(o.upWith(faults{}, leftOut), "encryption-(change|undone)", "save encryption-change")
	if now := o.record().Encryption.Config; now == first || !encryption.IsManaged(now) {
		o.fail("the key was not replaced by another of rke's")
	}

	o.expectDone(o.upWith(faults{}, customKey), "encryption-change", "save encryption-change")
	o.expectDone(o.upWith(faults{}, func(w *plan.World) {
		leftOut(w)
		if w.CanRotateKey() == nil {
			o.fail("the operator's key may be rotated")
		}
	}), restarts+"|rewrite|encryption", "")

	o.file.encrypt = false
	if o.mustFinish(faults{}); o.record().Encryption.Config != "" {
		o.fail("enabled: false left the key")
	}
}

func TestDroppingTheBlockUndoesOnlyAKeyThatHasNotWritten(t *testing.T) {
	t.Parallel()
	undone := 0
	for crashAt, finished := 1, false; !finished; crashAt++ {
		o := withCluster(t, "n1:ecw")
		o.file.encrypt = true
		finished = !o.up(faults{CrashAt: crashAt}).crashed
		before := o.record().Encryption
		wrote := before.Config != "" && before.Undo == nil
		if !o.upWith(faults{}, leftOut).done() || (o.record().Encryption.Config != "") != wrote {
			o.fail("the key had written: %t, and encryption should be on just then", wrote)
		}
		if before.Undo != nil {
			undone++
		}
	}
	if undone == 0 {
		t.Error("no run was killed in the first stage")
	}
}

func TestNewKeyEndsWithAPurge(t *testing.T) {
	t.Parallel()
	const watch = "rewrite|compact|defragment|purged"
	o := withCluster(t, "n1:ecw")
	o.file.encrypt = true
	const purge = "rewrite secrets, compact, defragment n1, save etcd-purged"
	o.expectDone(o.up(faults{}), watch, purge)
	o.expectDone(o.up(faults{}), watch, "")
	o.request.RotateKey = true
	o.expectDone(o.up(faults{}), watch, purge)
	o.file.encrypt = false
	o.expectDone(o.up(faults{}), watch, "rewrite secrets")
}

func TestPurgeOutlivesAKill(t *testing.T) {
	t.Parallel()
	resumed := 0
	for crashAt, finished := 1, false; !finished; crashAt++ {
		o := withCluster(t, "n1:e n2:e n3:ecw")
		o.file.encrypt = true
		first := o.up(faults{CrashAt: crashAt})
		if finished = !first.crashed; o.record().PurgeDue {
			resumed++
		}
		steps := slices.Concat(o.names(first), o.names(o.up(faults{})))
		sinceRewrite := steps[slices.Index(steps, "rewrite secrets")+1:]
		for _, step := range []string{"compact", "defragment n1", "defragment n2", "defragment n3"} {
			if !slices.Contains(sinceRewrite, step) || o.record().PurgeDue {
				o.fail("killed at %d, the runs lack %q or leave the purge due", crashAt, step)
			}
		}
	}
	if resumed == 0 {
		t.Error("no run was killed during the purge")
	}
}

func TestRestoreThatEndsEncryptionSaysSo(t *testing.T) {
	t.Parallel()
	r, err := encrypted(t, "n1:ecw").openRestore()
	if err != nil {
		t.Fatal(err)
	}
	leftOut(r.world)
	changes := r.converge().changes
	if got := changes[len(changes)-1].Warnings; !strings.Contains(strings.Join(got, "\n"), "come back in clear") {
		t.Errorf("got %q", got)
	}
}

func TestRevertedMachinesKeepTheirKey(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ nodes, reverted, refused string }{
		"all":                     {three, "n1 n2 n3", "n1 (192.0.2.1), n2 (192.0.2.2), n3"},
		"most members":            {three, "n1 n3", "n1 (192.0.2.1), n3"},
		"etcd alone":              {"n1:e n2:cw", "n1", "n1"},
		"one member of three":     {"n1:e n2:e n3:ecw", "n2", ""},
		"the control plane alone": {"n1:e n2:cw", "n2", ""},
	} {
		t.Run(name, func(t *testing.T) {
			o := encrypted(t, c.nodes)
			image := o.site.clone()
			o.rotateKey()
			for name := range strings.FieldsSeq(c.reverted) {
				*o.server(name) = *image.server(name)
			}
			if c.refused == "" {
				o.expectDone(o.dryRun(), "encryption", "")
				return
			}
			o.expectRefusal(o.dryRun(), "etcd's data on "+c.refused, `with the aescbc key "k-`)
			o.expectRefusal(o.up(faults{}), "reverted", "get-state-file")
		})
	}
}

func TestWaysOnFromRevertedMachines(t *testing.T) {
	t.Parallel()
	revert := func(change func(*operator)) (o *operator, oldState []byte) {
		o = encrypted(t, "n1:ecw")
		image := o.site.clone()
		change(o)
		o.snapshot = o.site.clone()
		oldState, image.state = image.state, o.state
		o.site = image
		return o, oldState
	}
	o, oldState := revert(func(o *operator) { o.file.encrypt = false; o.mustFinish(faults{}) })
	o.expectRefusal(o.up(faults{}), "reverted")
	o.state = oldState
	o.mustFinish(faults{})

	o, _ = revert((*operator).rotateKey)
	o.beginRestore()
	o.mustFinish(faults{})

	// The same key opens an older image.
	o, _ = revert(func(o *operator) { o.file.args["scheduler"] = "v: 3"; o.mustFinish(faults{}) })
	o.mustFinish(faults{})

	// RKE1 left no copy of the state.
	o, _ = revert((*operator).rotateKey)
	o.expectRefusal(o.upWith(faults{}, func(w *plan.World) {
		delete(w.Hosts[0].Disk.Files, machine.StateCopyFile)
	}), "reverted")
}

func TestEtcdStartsOnlyOnTheDataThatItLastWrote(t *testing.T) {
	t.Parallel()
	const elsewhere = "/var/lib/etcd/new/member/wal"
	logsIn := func(dirs ...string) func(*plan.World) {
		return func(w *plan.World) {
			h := w.Hosts[0]
			wal := h.Disk.WALs[walDir]
			clear(h.Disk.WALs)
			for _, dir := range dirs {
				h.Disk.WALs[dir] = wal
			}
		}
	}
	stop := func(o *operator) { o.server("n1").stopEtcd(false) }
	for name, c := range map[string]struct {
		setUp      func(*operator)
		logs       []string
		args, says string
	}{
		"not moved":             {func(*operator) {}, []string{walDir}, "", "etcd's log is in " + walDir},
		"copied while it runs":  {func(*operator) {}, []string{walDir, elsewhere}, "", "older copy"},
		"copied while it stood": {stop, []string{walDir, elsewhere}, "", "none is left in /var/lib/etcd"},
		"copied, and no container says where it ran": {
			func(o *operator) { clear(o.server("n1").containers) }, []string{walDir, elsewhere}, "", "older copy",
		},
		"only the database moves, while it runs": {
			func(*operator) {}, []string{walDir}, ", wal-dir: /var/lib/rancher/etcd/member/wal", "older copy",
		},
		"moved while it stood": {stop, []string{elsewhere}, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			o := withCluster(t, "n1:ecw")
			o.file.args["etcd"] = "data-dir: /var/lib/rancher/etcd/new" + c.args
			c.setUp(o)
			if outcome := o.upWith(faults{}, logsIn(c.logs...)); c.says != "" {
				o.expectRefusal(outcome, c.says)
			} else {
				o.expectDone(outcome, "start n1 etcd ", "start n1 etcd steady")
				// The directory that it left has a log again.
				delete(o.file.args, "etcd")
				o.expectRefusal(o.upWith(faults{}, logsIn(walDir, elsewhere)), "etcd's data is in /var/lib/etcd/new,")
			}
		})
	}
}

func TestEtcdPrefixCannotChange(t *testing.T) {
	t.Parallel()
	o := withCluster(t, "n1:ecw")
	o.file.args["kube-api"] = "etcd-prefix: /other"
	o.expectRefusal(o.dryRun(), "under /registry in etcd", "under /other")
	o.expectRefusal(o.up(faults{}), "etcd-prefix back to /registry")

	delete(o.server("n1").containers, machine.APIServer)
	o.expectRefusal(o.up(faults{}), "come up empty")

	o.file.args["kube-api"] = "etcd-prefix: registry/"
	o.mustFinish(faults{})

	o = newOperator(t, "n1:ecw")
	o.file.args["kube-api"] = "etcd-prefix: /other"
	o.mustFinish(faults{})
	delete(o.file.args, "kube-api")
	o.expectRefusal(o.up(faults{}), "etcd-prefix back to /other")
}

func TestExternalEtcdPathCannotChange(t *testing.T) {
	t.Parallel()
	w := newOperator(t, "n1:ecw").open(faults{}).world
	w.Config.Nodes[0].Role = []string{config.RoleControlPlane}
	setPath := func(path string) {
		c := *w.Config
		c.Services.Etcd.ExternalURLs, c.Services.Etcd.Path = []string{"https://192.0.2.9:2379"}, path
		w.SetConfig(&c)
	}
	setPath("/tenant")
	if err := w.Predict(plan.NewCluster()); err != nil {
		t.Fatal(err)
	}
	for path, refused := range map[string]bool{"/tenant/": false, "/tenant2": true} {
		setPath(path)
		err := w.Refused()
		if (err != nil) != refused || refused && !strings.Contains(err.Error(), "etcd.path") {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestAnAPIServerStaysWhileItsControllerManagerStarts(t *testing.T) {
	t.Parallel()
	o := withCluster(t, "n1:ecw")
	o.file.set("services.kube-api.secrets_encryption_config.enabled", "true")
	o.mustFinish(faults{})
	for seed := range uint64(10) {
		o.request.RotateKey = true
		o.mustFinish(faults{Seed: seed})
	}
}

func TestSlowKubeletsDoNotHoldUpAnEditThatReplacesPods(t *testing.T) {
	t.Parallel()
	o := withCluster(t, "n1:ecw n2:w")
	o.edit("services.containerd.root", sampledNode)
	o.mustFinish(faults{Slow: []string{"n1 kubelet", "n2 kubelet"}})
}
