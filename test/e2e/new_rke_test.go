//go:build linux && e2e

package e2e

import (
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"rke/test/harness"
)

// newRKEStory is a cluster, with pods and a snapshot, that the released rke made.
type newRKEStory struct {
	*harness.Cluster
	oldRKE   string
	oldState string
	secret   harness.StoredSecret
	pair     harness.PodPair
}

// TestNewRKEOnAnOldCluster ends with scenes that need any three hosts with all roles.
func TestNewRKEOnAnOldCluster(t *testing.T) {
	t.Parallel()
	s := startOldCluster(t)
	members, ca := membersStory{s.Cluster}, s.StateCA(t)
	harness.PlayScenes(t,
		harness.Scene{Name: "plan marks what the new rke brings", Play: s.marksChanges},
		harness.Scene{Name: "up under load", Play: s.upUnderLoad},
		harness.Scene{Name: "the old rke refuses the new state", Play: s.shutsOutOldRKE},
		harness.Scene{Name: "the old snapshot is restored", Play: s.restoresOldSnapshot},
		harness.Scene{Name: "the first node is wiped", Play: members.wipeFirstNode},
		harness.Scene{Name: "nodes are reordered", Play: members.reorder},
	)
	if s.StateCA(t) != ca {
		t.Error("the CA changed")
	}
}

func startOldCluster(t *testing.T) newRKEStory {
	c := harness.NewLab(t, 3).Cluster(t, harness.Config{
		Nodes: harness.Nodes(harness.AllRoles, 1, 2, 3),
		Extra: harness.NoExtras + "services:\n  kube-api: {secrets_encryption_config: {enabled: true}}\n",
	})
	s := newRKEStory{Cluster: c, oldRKE: harness.BuildCommit(t, harness.ReleasedCommit)}
	old := c.Using(s.oldRKE)
	old.PublishImages(t)
	old.Up(t).Says(t, harness.ReleasedCommit[:7])
	s.secret, s.pair = c.StoreSecret(t, "early"), c.StartPodPair(t, harness.Busybox, 2, 3)
	s.pair.Check(t)
	old.RKE(t, "etcd", "snapshot-save", "--name", "released")
	s.oldState = c.ReadFile(t, "cluster.rkestate")
	return s
}

// planned says of each step that starts a container, applies an add-on or saves the state whether it is marked.
func (s newRKEStory) planned(t *testing.T) map[string]bool {
	t.Helper()
	var plan struct {
		Changes []struct {
			Host, Action, Target string
			FromRKE              bool
		}
	}
	s.RKE(t, "plan", "--output", "json").JSON(t, &plan)
	marks := map[string]bool{}
	for _, change := range plan.Changes {
		if slices.Contains([]string{"start", "apply", "save"}, change.Action) {
			marks[change.Host+"/"+change.Target] = change.FromRKE
		}
	}
	return marks
}

func (s newRKEStory) marksChanges(t *testing.T) {
	// As if the old rke had had another manifest, whether or not it did.
	s.Kubectl(t, "annotate", "--overwrite", "clusterrolebinding", "system:node", "rke.cattle.io/addon-digest=older")
	unedited := s.planned(t)
	if !unedited["node1/etcd-rolling-snapshots"] || !unedited["/rbac"] {
		t.Errorf("the new snapshot agent and manifest are not among the marked: %v", unedited)
	}
	for name, marked := range unedited {
		if !marked {
			t.Errorf("%s is not marked, though nothing but rke has changed", name)
		}
	}
	s.RKE(t, "plan").Says(t, "[new rke]\n", "come from this version of rke and not from the file")

	// Edits that the state can tell, one that it keeps no record of, and a repair.
	config := s.Config
	defer s.WriteConfig(t, config)
	s.SetExtra(t, config.Extra+
		"  scheduler: {extra_args: {v: 3}}\n  kube-controller: {extra_env: [GREETING=hello]}\n"+
		"dns: {upstreamnameservers: ["+harness.Workstation+"]}\n")
	s.Lab.Host(1).Run(t, "docker", "rm", "-f", "kube-proxy")
	want := maps.Clone(unedited)
	for _, node := range []string{"node1", "node2", "node3"} {
		for _, name := range []string{node + "/kube-scheduler", node + "/kube-controller-manager"} {
			want[name] = unedited[name]
		}
	}
	want["node1/kube-proxy"], want["/dns"] = false, unedited["/dns"]
	if diff := cmp.Diff(want, s.planned(t)); diff != "" {
		t.Errorf("the marks are wrong (-want +got):\n%s", diff)
	}
	if s.ReadFile(t, "cluster.rkestate") != s.oldState {
		t.Error("a plan rewrote the state")
	}
}

func (s newRKEStory) upUnderLoad(t *testing.T) {
	before, etcd, key := s.Record(t), s.Lab.CheckEtcd(t, 1, 2, 3), s.secret.Key(t)
	pods := s.NoteRunningPods(t, "", 1, 2, 3)
	s.WriteFile(t, "old-kubeconfig", s.ReadFile(t, "kube_config_cluster.yml"))
	writer := s.Lab.Kube(s.Path("old-kubeconfig")).StartWriter(t, 1, 2, 3)
	s.UpAsPlanned(t)
	writer.Check(t)

	s.pair.Check(t)
	s.CheckPodNetwork(t, 1, 3)
	s.RKE(t, "plan", "--detailed-exitcode").Says(t, "No changes")
	// This comes late, so that the new kubelets have had time to restart what they would.
	pods.CheckUnchanged(t)
	after := s.Record(t)
	if !cmp.Equal(before.Keys.Pairs(), after.Keys.Pairs()) || before.Encryption.Config != after.Encryption.Config {
		t.Error("the keys changed")
	}
	if after.Issuer != "rke" || after.SecondIssuer != "" || after.Audiences != "unknown" {
		t.Errorf("tokens now come from %q and %q, for %q", after.Issuer, after.SecondIssuer, after.Audiences)
	}
	if k := s.KubeletConfig(t, 3); k.EvictionHard["imagefs.available"] != "15%" || k.SystemReserved["memory"] == "" {
		t.Errorf("the kubelet has the thresholds %v and the reserve %v", k.EvictionHard, k.SystemReserved)
	}
	expectText(t, "the control plane's nodes",
		s.Kubectl(t, "get", "nodes", "-l=node-role.kubernetes.io/control-plane=", "-o=jsonpath={..metadata.name}"),
		"node1 node2 node3")
	if before.Pinned != after.Pinned || !maps.Equal(before.HostKeys, after.HostKeys) {
		t.Errorf("the state had %+v and %v, and has %+v and %v",
			before.Pinned, before.HostKeys, after.Pinned, after.HostKeys)
	}
	if now := s.Lab.CheckEtcd(t, 1, 2, 3); !cmp.Equal(etcd, now) {
		t.Errorf("etcd was %x and is %x", etcd, now)
	}
	if now := s.secret.Key(t); key == "" || now != key {
		t.Errorf("the Secret was stored with %q and is with %q", key, now)
	}
}

func (s newRKEStory) shutsOutOldRKE(t *testing.T) {
	checkout := s.Lab.Workspace(t).Using(s.oldRKE)
	checkout.WriteConfig(t, s.Config)
	checkout.WriteFile(t, "cluster.rkestate", s.oldState)
	s.CheckUntouched(t, []int{1, 2, 3}, func() {
		s.Using(s.oldRKE).Try(t, "up").MustFail(t, "a newer rke wrote it")
		// A colleague with the old state learns it from the hosts.
		checkout.Try(t, "up").MustFail(t, "a newer rke wrote it")
	})
}

func (s newRKEStory) restoresOldSnapshot(t *testing.T) {
	s.Kubectl(t, "delete", "secret", "early")
	s.Kubectl(t, "create", "configmap", "late")
	s.RKE(t, "etcd", "snapshot-verify", "--name", "released").Says(t, "can be restored")
	s.RKE(t, "etcd", "snapshot-restore", "--name", "released")

	if s.secret.Key(t) == "" {
		t.Error("the Secret came back in clear")
	}
	if late := s.Kubectl(t, "get", "configmap", "late", "--ignore-not-found", "-o=name"); late != "" {
		t.Errorf("%s is newer than the snapshot, and is still there", late)
	}
	s.Lab.CheckEtcd(t, 1, 2, 3)
	s.pair.Check(t)
	s.RKE(t, "plan", "--detailed-exitcode").Says(t, "No changes")
}
