package pki

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestRotateReachesOnlyTheNamedServices(t *testing.T) {
	now := time.Now()
	b := must(New(false, now))
	api, proxy := serverLeaf(KubeCA), Leaf{Name: "kube-proxy", Service: "kube-proxy", CommonName: "p", Client: true}
	oldAPI, oldProxy := must(b.Issue(api, now)), must(b.Issue(proxy, now))
	one := must(b.Rotate([]string{"kube-apiserver"}, now))
	if one.Check(api, oldAPI, now) == "" || one.Check(proxy, oldProxy, now) != "" || one.Admin != b.Admin ||
		b.Reissue != nil {
		t.Error("rotating one service had the wrong reach")
	}
	newAPI := must(one.Issue(api, now))
	if reason := one.Check(api, newAPI, now); reason != "" {
		t.Errorf("a rotated leaf: %s", reason)
	}
	all := must(one.Rotate(nil, now.Add(-time.Hour)))
	if all.Check(api, newAPI, now) == "" || all.Check(proxy, oldProxy, now) == "" || all.Admin == b.Admin {
		t.Error("a second rotation, by a slower clock, missed a leaf")
	}
	_, err := b.Rotate([]string{"kube-api"}, now)
	wantError(t, err, `"kube-api"`, "kube-apiserver")
}

func stagesOf(t *testing.T, stable Bundle, singleCA bool) []Bundle {
	t.Helper()
	before := string(must(json.Marshal(stable)))
	trusting := must(stable.StartCARotation(singleCA, time.Now()))
	overlap := must(trusting.SignWithNext(time.Now()))
	done := must(overlap.FinishCARotation())
	if string(must(json.Marshal(stable))) != before || trusting.Authority(EtcdCA).Stage != Trusting ||
		overlap.Authority(EtcdCA).Stage != Overlap {
		t.Error("a stage changed the bundle that it came from")
	}
	if done.ServiceAccount != stable.ServiceAccount || done.ID() != stable.ID() || (done.Etcd == nil) != singleCA {
		t.Error("the finished bundle has the wrong keys")
	}
	return []Bundle{stable, trusting, overlap, done}
}

func testRotation(t *testing.T, stable Bundle, singleCA bool) {
	now, stages := time.Now(), stagesOf(t, stable, singleCA)
	for i := 1; i < len(stages); i++ {
		behind, ahead := stages[i-1], stages[i]
		for _, ca := range []CA{KubeCA, EtcdCA, RequestHeaderCA} {
			a, b := peer(behind, ca), peer(ahead, ca)
			if there, back := handshake(a, b), handshake(b, a); there != nil || back != nil {
				t.Errorf("%s between stages %d and %d: %v; %v", ca, i-1, i, there, back)
			}
		}
		for _, host := range []Bundle{behind, ahead} {
			api := handshake(must(ahead.APIClient(now)), peer(host, KubeCA))
			etcd := handshake(must(ahead.EtcdClient(now)), peer(host, EtcdCA))
			if api != nil || etcd != nil || !ahead.Trusts(host.Kube.Trust()) {
				t.Errorf("rke at stage %d, a host at %q: %v; %v", i, host.Stage(), api, etcd)
			}
		}
		reason := ahead.Check(serverLeaf(KubeCA), must(behind.Issue(serverLeaf(KubeCA), now)), now)
		want := []string{1: "", 2: "another CA signed it", 3: "it still carries the cross-signed CA"}[i]
		if reason != want {
			t.Errorf("stage %d says %q of the last stage's leaf, want %q", i, reason, want)
		}
		if reason := ahead.Check(AdminLeaf(), ahead.Admin, now); reason != "" {
			t.Errorf("the admin at stage %d: %s", i, reason)
		}
	}
	oldPod := peer(stable, KubeCA)
	if err := handshake(oldPod, peer(stages[2], KubeCA)); err != nil {
		t.Errorf("a client that knows only the old CA, in the overlap: %v", err)
	}
	oldPod.RootCAs = peer(stages[3], KubeCA).RootCAs
	if handshake(oldPod, peer(stages[3], KubeCA)) == nil || stages[3].Trusts(stable.Kube.Trust()) {
		t.Error("the old CA is still trusted")
	}
}

func TestCARotationKeepsEveryHandshakeWorking(t *testing.T) {
	for _, from := range []bool{false, true} {
		for _, to := range []bool{false, true} {
			t.Run(fmt.Sprintf("single CA from %v to %v", from, to), func(t *testing.T) {
				testRotation(t, must(New(from, time.Now())), to)
			})
		}
	}
}

func TestRotationOfAnExpiredCA(t *testing.T) {
	now := time.Now()
	dead := must(New(true, now.Add(-lifetime-day)))
	_, err := dead.Rotate(nil, now)
	wantError(t, err, "expired", "--rotate-ca")
	must(dead.APIClient(now))
	must(dead.EtcdClient(now))
	stages := stagesOf(t, dead, false)
	for _, b := range stages[:3] {
		warnings := b.RotationWarnings(now)
		if len(warnings) < 2 || !strings.Contains(warnings[0], "expired on") || !b.Trusts(dead.Kube.Trust()) {
			t.Errorf("at %q: %q", b.Stage(), warnings)
		}
	}
	for _, b := range stages[1:] {
		api := handshake(must(b.APIClient(now)), peer(stages[1], KubeCA))
		etcd := handshake(must(b.EtcdClient(now)), peer(stages[1], EtcdCA))
		if api != nil || etcd != nil {
			t.Errorf("at %q: %v; %v", b.Stage(), api, etcd)
		}
	}
	if warnings := stages[3].RotationWarnings(now); len(warnings) > 0 {
		t.Errorf("afterwards: %q", warnings)
	}
}

func TestStagesComeInOrder(t *testing.T) {
	stages := stagesOf(t, must(New(false, time.Now())), false)
	_, err := stages[0].SignWithNext(time.Now())
	wantError(t, err, "--rotate-ca")
	_, err = stages[1].FinishCARotation()
	wantError(t, err, "--rotate-ca")
	_, err = stages[2].StartCARotation(false, time.Now())
	wantError(t, err, "--finish")
}

func TestANewEtcdCAShutsOutOldLeavesAtAnyStage(t *testing.T) {
	now, leaf := time.Now(), serverLeaf(EtcdCA)
	for _, singleCA := range []bool{false, true} {
		for _, before := range stagesOf(t, must(New(singleCA, now)), singleCA) {
			b := must(before.WithNewEtcdCA(now))
			if b.Check(leaf, must(before.Issue(leaf, now)), now) == "" || b.Kube != before.Kube ||
				b.Admin != before.Admin {
				t.Errorf("at stage %q, the new CA has the wrong reach", before.Stage())
			}
			issued := must(b.Issue(leaf, now))
			if b.Stage() == Trusting {
				b = must(b.SignWithNext(now))
			}
			if b.Stage() == Overlap {
				b = must(b.FinishCARotation())
			}
			if reason := b.Check(leaf, issued, now); reason != "" {
				t.Errorf("after a rotation from stage %q: %s", before.Stage(), reason)
			}
		}
	}
}
