package plan

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/pki"
	"rke/services"
)

const rotatedNode = "nodes:\n- {address: 192.0.2.1, internal_address: 10.0.0.1, hostname_override: one, user: u, " +
	"role: [etcd, controlplane, worker]}\n"

func setRotatedConfig(t *testing.T, w *World, text string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "cluster.yml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	file, report, err := config.Load(path)
	if err == nil {
		err = report.Err(path)
	}
	if err == nil {
		file, err = file.Resolve(w.Record.Pinned)
	}
	if err != nil {
		t.Fatal(err)
	}
	w.SetConfig(file)
}

// worldToRotate is a recorded cluster of one host, whose API server answers.
func worldToRotate(t *testing.T) *World {
	t.Helper()
	w := &World{Now: time.Now()}
	setRotatedConfig(t, w, rotatedNode+"kubernetes_version: v1.36.3")
	createCluster(t, w, "rotation")
	r := w.Record
	r.Etcd.Stage = record.Formed
	w.Hosts[0].Unreachable = ""
	w.Hosts[0].Instances = map[string]machine.Instance{machine.APIServer: {Running: true}}
	w.SetRecord(r, nil)
	return w
}

func TestRotationStartsNothingBigger(t *testing.T) {
	t.Parallel()
	const worker = "- {address: 192.0.2.2, user: u, role: [worker]}\n"
	for name, c := range map[string]struct {
		more   string
		change func(*World)
		want   string
	}{
		"nothing changed":    {},
		"a small setting":    {more: "authentication: {sans: [api.test]}"},
		"an upgrade":         {more: "kubernetes_version: v1.37.2", want: "asks for Kubernetes v1.37.2"},
		"a new node":         {more: worker, want: "nodes or their roles"},
		"a new node, no API": {more: worker, change: func(w *World) { w.Host("192.0.2.1").Instances = nil }},
		"encryption": {
			more: "services: {kube-api: {secrets_encryption_config: {enabled: true}}}", want: "switched on",
		},
		"RKE1's cluster":  {change: func(w *World) { w.Record.FromRKE1 = true }, want: "--adopt"},
		"half a takeover": {change: func(w *World) { w.Record.Takeover.Converting = true }, want: "takeover"},
		"half a restore":  {change: func(w *World) { w.Record.Etcd.Restore = &record.Restore{} }, want: "restore"},
		"only --init was run": {
			change: func(w *World) { w.Record.Etcd.Stage = record.Founding }, want: "not been built",
		},
		"half an upgrade": {want: "upgrade to v1.36.3 is unfinished", change: func(w *World) {
			older := machine.Container{Image: "kubelet:v1.35.6"}
			w.Hosts[0].Instances[machine.Kubelet] = machine.Instance{Container: older}
		}},
	} {
		w := worldToRotate(t)
		setRotatedConfig(t, w, rotatedNode+c.more)
		if c.change != nil {
			c.change(w)
		}
		err := w.CheckOnlyRotates()
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

// signed is a certificate directory with the requests that pass the test, from a CA whose key it lacks.
func signed(t *testing.T, w *World, ca pki.Bundle, edit func(*pki.Leaf) bool) *pki.Bundle {
	t.Helper()
	dir := pki.Bundle{ServiceAccount: w.Record.Keys.ServiceAccount, Supplied: map[string]pki.Pair{}}
	dir.Kube.Signer.Cert = ca.Kube.Signer.Cert
	dir.RequestHeader, ca.RequestHeader, ca.Etcd = dir.Kube, ca.Kube, nil
	for _, leaf := range services.CustomLeaves(w.Config, true) {
		if !edit(&leaf) {
			continue
		}
		pair, err := ca.Issue(leaf, w.Now)
		if err != nil {
			t.Fatal(err)
		}
		dir.Supplied[leaf.CustomName()] = pair
	}
	dir.Admin = dir.Supplied[pki.AdminName]
	return &dir
}

func everyRequest(*pki.Leaf) bool { return true }

func asUnderRKE1(leaf *pki.Leaf) bool {
	if leaf.Name == pki.NodeName {
		leaf.SuppliedAs, leaf.CommonName = "", "system:node"
	}
	return leaf.SuppliedAs == "" && (leaf.Service != machine.Kubelet || !leaf.Server)
}

func mustSave(t *testing.T, w *World, name string) {
	t.Helper()
	r, err := w.Amend(Step{Action: Action{Kind: Save, Name: name}})
	if err != nil {
		t.Fatal(err)
	}
	w.SetRecord(r, nil)
}

func TestSuppliedCertificatesMustCoverTheFile(t *testing.T) {
	t.Parallel()
	w := worldToRotate(t)
	w.Record.Keys = *signed(t, w, w.Record.Keys, func(leaf *pki.Leaf) bool {
		// Nothing asks for a host by these names.
		leaf.SANs = slices.DeleteFunc(leaf.SANs, func(name string) bool { return name == "one" || name == "localhost" })
		return true
	})
	if err := w.checkCustomKeys(); err != nil {
		t.Fatal(err)
	}
	w.Record.Keys.Supplied[pki.NodeName] = w.Record.Keys.Admin
	setRotatedConfig(t, w, strings.Replace(rotatedNode, "one", "renamed", 1)+
		"- {address: 192.0.2.2, user: u, role: [etcd, controlplane]}\napi_endpoint: lb.test")
	refusal := Next(w).Refusal
	for _, want := range []string{
		"kube-apiserver.pem is not valid for 192.0.2.2, lb.test", "kube-etcd-192-0-2-2.pem is missing",
		"kube-node-192-0-2-2.pem is missing", "kube-kubelet-192-0-2-2.pem is missing",
		`kube-node-10-0-0-1.pem is for "CN=system:node:one,O=system:nodes"`,
	} {
		if refusal == nil || !strings.Contains(refusal.Error(), want) {
			t.Errorf("got %v, want %q", refusal, want)
		}
	}
}

func checkKubeletTrust(t *testing.T, w *World, when string, shared, verified bool) {
	t.Helper()
	if facts := w.AddonFacts(); facts.SharedNodeIdentity != shared || facts.KubeletServingCerts != verified {
		t.Errorf("%s: shared login %v, verified %v", when, facts.SharedNodeIdentity, facts.KubeletServingCerts)
	}
}

func TestANewClusterOnCustomCertificatesSharesNoKey(t *testing.T) {
	t.Parallel()
	w := worldToRotate(t)
	w.Request.CustomKeys = signed(t, w, w.Record.Keys, everyRequest)
	w.SetRecord(record.Record{}, nil)
	checkKubeletTrust(t, w, "before the first save", false, true)
	mustSave(t, w, amendCreate)
	checkKubeletTrust(t, w, "after it", false, true)
	if keys := w.Record.Keys; !keys.IssuesForEtcd() || !reflect.DeepEqual(w.keysToRun().Pairs(), keys.Pairs()) {
		t.Error("etcd has no CA of its own, or the same directory would change the keys again")
	}
}

func TestTheSharedLoginKeepsItsRightsUntilNoKubeletHasIt(t *testing.T) {
	t.Parallel()
	w := worldToRotate(t)
	ca := w.Record.Keys
	old := signed(t, w, ca, asUnderRKE1)
	w.Record.Keys = *old
	if err := w.checkCustomKeys(); err != nil {
		t.Fatalf("RKE1's directory is refused: %v", err)
	}
	checkKubeletTrust(t, w, "with RKE1's directory", true, false)
	w.Request.CustomKeys = signed(t, w, ca, everyRequest)
	mustSave(t, w, amendCustomKeys)
	checkKubeletTrust(t, w, "while the kubelets restart", true, false)
	mustSave(t, w, amendOwnLogins)
	checkKubeletTrust(t, w, "afterwards", false, true)
	w.Request.CustomKeys = old
	if err := w.checkCustomKeys(); err == nil || !strings.Contains(err.Error(), "logins of their own") {
		t.Errorf("an old checkout gives %v", err)
	}

	w.Request, w.Record.Keys = Request{Rotation: &Rotation{CA: true}}, *old
	w.Record.Keys.Kube, w.Record.Keys.RequestHeader = ca.Kube, ca.Kube
	mustSave(t, w, amendRotate)
	checkKubeletTrust(t, w, "as a CA rotation begins", true, false)
	mustSave(t, w, amendSignWithNext)
	checkKubeletTrust(t, w, "once the new CA signs", false, true)
}

func TestEncryptionChangeIsUndoneOnlyBeforeItsKeyWrites(t *testing.T) {
	t.Parallel()
	const kms = "services: {kube-api: {secrets_encryption_config: {enabled: true, custom_config: " +
		"{resources: [{resources: [secrets], " +
		"providers: [{kms: {apiVersion: v2, name: vault, endpoint: 'unix:///absent'}}]}]}}}}"
	for _, writes := range []bool{false, true} {
		w := worldToRotate(t)
		undoes := func() bool {
			return slices.ContainsFunc(Next(w).Steps, func(s Step) bool { return s.Name == amendUndoEncryption })
		}
		w.Hosts[0].SetEtcd(machine.EtcdStatus{Answers: true, Healthy: true, Members: []machine.EtcdMember{{ID: 1}}})
		setRotatedConfig(t, w, rotatedNode+kms)
		if mustSave(t, w, amendBeginEncryption); writes {
			mustSave(t, w, amendNextEncryption)
		}
		if undoes() {
			t.Error("a change that cluster.yml asks for is undone")
		}
		if setRotatedConfig(t, w, rotatedNode); undoes() == writes {
			t.Fatalf("the key writes: %t, and the decision is %+v", writes, Next(w))
		}
		if !writes {
			mustSave(t, w, amendUndoEncryption)
			if w.Record.Encryption.Config != "" || w.Record.Encryption.Changing() {
				t.Errorf("got %+v", w.Record.Encryption)
			}
		}
	}
}

func TestEncryptionBlockWithoutEnabledCountsOnlyForANewCluster(t *testing.T) {
	t.Parallel()
	const file = rotatedNode + "services: {kube-api: {secrets_encryption_config: {custom_config: {resources: " +
		"[{resources: [secrets], providers: [{aescbc: {keys: [{name: mine, secret: MDEyMzQ1Njc4OWFiY2RlZg==}]}}]}]}}}}"
	fresh := &World{Now: time.Now()}
	setRotatedConfig(t, fresh, file)
	if r, err := fresh.Amend(NewCluster()); err != nil || !strings.Contains(r.Encryption.Config, "mine") {
		t.Errorf("a new cluster has %q (%v)", r.Encryption.Config, err)
	}
	running := worldToRotate(t)
	if setRotatedConfig(t, running, file); running.encryptionChange() != "" {
		t.Errorf("a running cluster changes, because %s", running.encryptionChange())
	}
}
