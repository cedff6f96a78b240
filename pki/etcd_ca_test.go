package pki

import (
	"maps"
	"testing"
	"time"
)

func checkEtcdCARotation(t *testing.T, before, trusting Bundle) {
	t.Helper()
	now := time.Now()
	member := serverLeaf(EtcdCA)
	member.Name = "kube-etcd-10-0-0-1"
	signing := must(trusting.SignWithNext(now))
	done := signing.DropOldInnerCAs()
	stages := []Bundle{before, trusting, signing, done}
	for i, ahead := range stages[1:] {
		a, b := peerWith(stages[i], member), peerWith(ahead, member)
		there, back, rke := handshake(a, b), handshake(b, a), handshake(must(ahead.EtcdClient(now)), a)
		if there != nil || back != nil || rke != nil {
			t.Errorf("between stages %d and %d: %v; %v; %v", i, i+1, there, back, rke)
		}
	}
	old, etcd := peerWith(before, member), peerWith(done, member)
	if old.RootCAs = etcd.RootCAs; handshake(old, etcd) == nil {
		t.Error("an earlier key still opens etcd")
	}
	if done.Rotating() || !done.IssuesForEtcd() || done.Kube != trusting.Kube || done.Admin != trusting.Admin {
		t.Error("the rotation had the wrong reach")
	}
}

func TestEtcdGetsACAOfItsOwn(t *testing.T) {
	dir, _ := customDir()
	for _, shared := range []Bundle{must(New(true, time.Now())), must(LoadDir(dir))} {
		checkEtcdCARotation(t, shared, must(shared.StartEtcdCARotation(time.Now())))
	}
}

func TestDroppingACustomCAReplacesEtcds(t *testing.T) {
	now := time.Now()
	dir, _ := customDir()
	other, _ := customDir()
	both := maps.Clone(dir)
	both["kube-ca.pem"] = file(string(dir["kube-ca.pem"].Data) + string(other["kube-ca.pem"].Data))
	running := must(must(LoadDir(dir)).WithNewEtcdCA(now))
	trustingBoth := must(running.Replace(must(LoadDir(both)), now))
	if *trustingBoth.Etcd != *running.Etcd || !trustingBoth.IssuesForEtcd() {
		t.Error("adding a CA has changed etcd's")
	}
	checkEtcdCARotation(t, trustingBoth, must(trustingBoth.Replace(must(LoadDir(dir)), now)))
}
