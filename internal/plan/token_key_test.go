package plan_test

import (
	"crypto/rsa"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/util/keyutil"

	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/pki"
)

// checkTokensPassEverywhere holds that each API server accepts what each other signs.
func (o *operator) checkTokensPassEverywhere() {
	keyOf := func(h *server, flag string) []any {
		c := h.containers[machine.APIServer]
		keys, err := keyutil.ParsePublicKeysPEM(c.files[strings.TrimPrefix(c.flag(flag),
			machine.ConfigDir+"/")].Content)
		if err != nil {
			o.fail("%s of %s: %v", flag, h.name, err)
		}
		return keys
	}
	for _, signer := range o.serving(machine.APIServer) {
		signs := keyOf(signer, "service-account-signing-key-file")[0].(*rsa.PublicKey)
		for _, h := range o.serving(machine.APIServer) {
			if !slices.ContainsFunc(keyOf(h, "service-account-key-file"),
				func(key any) bool { return signs.Equal(key) }) {
				o.fail("%s refuses the tokens of %s", h.name, signer.name)
			}
		}
	}
}

func TestTheTokenKeyIsReplacedWithNoTokenRefused(t *testing.T) {
	t.Parallel()
	for _, crashAt := range []int{0, 6, 18, 30} {
		o := withCluster(t, "n1:ecw n2:c")
		before := o.record()
		o.afterStep = o.checkTokensPassEverywhere
		o.request.Rotation = &plan.Rotation{TokenKey: true}
		o.up(faults{CrashAt: crashAt})
		o.expectDone(o.up(faults{}), "etcd|kubelet", "")
		if keys := o.record().Keys; keys.Tokens.SignsSince.IsZero() ||
			keys.ServiceAccount == before.Keys.ServiceAccount {
			o.fail("a plain up should go on until the new key signs")
		}
		o.oldPods, o.request.Rotation = []string{"pod a/b"}, &plan.Rotation{Finish: true}
		if !o.up(faults{}).says("pod a/b") || o.record().Keys.Tokens.Old == "" {
			o.fail("the old key was dropped")
		}
		o.request.Rotation = &plan.Rotation{Finish: true, Force: true}
		o.mustFinish(faults{})
		if after := o.record(); after.Keys.TokenTrust() != "" || after.ID() != before.ID() || !after.Owns(before) {
			o.fail("the old key is still trusted, or the cluster has become another")
		}
	}
}

func TestUpFinishesBothOfTwoRotations(t *testing.T) {
	t.Parallel()
	o := withCluster(t, "n1:ecw")
	before := o.record().Keys.ServiceAccount
	o.request.Rotation = &plan.Rotation{CA: true, TokenKey: true}
	o.up(faults{CrashAt: 6})
	o.request.Rotation = nil
	if o.up(faults{}); o.record().Keys.ServiceAccount == before {
		o.fail("the old service-account key still signs")
	}
}

func TestAUsersLoginNeverOpensEtcd(t *testing.T) {
	t.Parallel()
	alice := pki.User{Name: "alice", TTL: time.Hour}
	o := withCluster(t, "n1:ecw")
	w := o.open(faults{}).world
	if _, err := w.UserKubeconfig(alice, ""); err != nil {
		t.Fatal(err)
	}
	// As while a member has yet to be restarted with a CA of its own.
	files := maps.Clone(w.Hosts[0].Disk.Files)
	files["ssl/kube-etcd-ca.pem"], w.Hosts[0].Disk.Files = files["ssl/kube-ca.pem"], files
	for _, w := range []*plan.World{w, withRKE1Cluster(t, "n1:ecw").open(faults{}).world} {
		if _, err := w.UserKubeconfig(alice, ""); err == nil || !strings.Contains(err.Error(), "etcd") {
			t.Errorf("got %v", err)
		}
	}
}

func TestTheHostsStateStandsInOnlyForItsOwnFile(t *testing.T) {
	t.Parallel()
	for nodes, want := range map[string]bool{three: true, "n1:ecw n2:ecw n4:w": true, "n1:w n4:ecw": false} {
		o := withCluster(t, three)
		o.state, o.file.nodes = nil, strings.Fields(nodes)
		if _, fits, err := o.open(faults{}).world.StateToReadBy(); fits != want || err != nil {
			t.Errorf("for %s it is %t: %v", nodes, fits, err)
		}
	}
}
