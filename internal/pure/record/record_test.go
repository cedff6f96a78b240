package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/tools/clientcmd"

	"rke/internal/pure/config"
	"rke/internal/tools/rke1test"
)

func open(t *testing.T, path string) (Record, []byte) {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	r, err := Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	return r, data
}

func encode(t *testing.T, r Record) []byte {
	t.Helper()
	data, err := Encode(r)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// leaves flattens JSON to its values by path.
func leaves(t *testing.T, data []byte) map[string]any {
	t.Helper()
	var root any
	if err := json.Unmarshal(data, &root); err != nil {
		t.Fatal(err)
	}
	found := map[string]any{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch v := value.(type) {
		case map[string]any:
			for key, child := range v {
				walk(path+"."+key, child)
			}
		case []any:
			for i, child := range v {
				walk(fmt.Sprintf("%s[%d]", path, i), child)
			}
		default:
			found[path] = v
		}
	}
	walk("", root)
	return found
}

func TestFormat1Opens(t *testing.T) {
	r, _ := open(t, "testdata/format1.json")
	got := []any{
		r.ID(), r.Serial, r.FromRKE1, r.Pinned.KubernetesVersion, r.Etcd.ClusterID,
		r.Encryption.Changing(), len(r.Nodes()), len(r.Known()),
	}
	want := []any{"3b94bc2b14eae7a46e05e42b237e44e9", uint64(7), false, "v1.34.3", ID(0xfedcba9876543211), true, 2, 3}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestSavingFormat1LosesNothing(t *testing.T) {
	r, data := open(t, "testdata/format1.json")
	saved := encode(t, r)
	after := leaves(t, saved)
	for path, value := range leaves(t, data) {
		if after[path] != value && path != ".formatVersion" && !strings.HasSuffix(path, "kube-admin.config") {
			t.Errorf("%s was %v and is saved as %v", path, value, after[path])
		}
	}
	// Copies on the hosts are compared byte for byte.
	again, err := Decode(saved)
	if err != nil || !bytes.Equal(encode(t, again), saved) {
		t.Errorf("a second save differs from the first (%v)", err)
	}
}

func TestScriptsFindRKE1sShape(t *testing.T) {
	r, _ := open(t, "testdata/format1.json")
	saved := leaves(t, encode(t, r))
	for path, want := range map[string]string{
		".currentState.certificatesBundle.kube-ca.certificatePEM": r.Keys.Kube.Signer.Cert,
		".currentState.certificatesBundle.kube-admin.keyPEM":      r.Keys.Admin.Key,
		".currentState.rkeConfig.nodes[1].address":                "192.0.2.2",
		// A CA without its key is what stops a forgotten RKE1 job.
		".desiredState.certificatesBundle.kube-ca.certificatePEM": r.Keys.Kube.Signer.Cert,
		".desiredState.certificatesBundle.kube-ca.keyPEM":         "",
	} {
		if saved[path] != want {
			t.Errorf("%s is %q, want %q", path, saved[path], want)
		}
	}
}

func TestDecodeRefuses(t *testing.T) {
	_, good := open(t, "testdata/format1.json")
	for _, c := range []struct{ data, complaint string }{
		{" \n", "empty"},
		{"nodes: []", "not a state file"},
		{"null", "lacks the cluster's keys"},
		{"{}", "lacks the cluster's keys"},
		{`{"formatVersion": 1, "record": {}}`, "lacks the cluster's keys"},
		{`{"currentState": {"rkeConfig": {}, "certificatesBundle": {"kube-ca": {}}}}`, "unusable"},
		{strings.Replace(string(good), "fedcba9876543211", "not hex", 1), "damaged"},
	} {
		if _, err := Decode([]byte(c.data)); err == nil || !strings.Contains(err.Error(), c.complaint) {
			t.Errorf("%.60q gives %v, want %q", c.data, err, c.complaint)
		}
	}
	for length := 1; length < len(good)-1; length += 97 {
		if _, err := Decode(good[:length]); err == nil {
			t.Fatalf("the first %d of %d bytes pass for a state", length, len(good))
		}
	}
	if _, err := Decode([]byte(`{"formatVersion": 4, "record": []}`)); !errors.Is(err, ErrNewerFormat) {
		t.Errorf("format 4 gives %v", err)
	}
}

func TestRKE1StateOpens(t *testing.T) { rke1test.Clusters(t, testRKE1StateOpens) }

func testRKE1StateOpens(t *testing.T, c rke1test.Cluster) {
	r, data := open(t, c.StatePath())
	ca, _ := leaves(t, data)[".currentState.certificatesBundle.kube-ca.certificatePEM"].(string)
	if !r.FromRKE1 || !r.Takeover.Converting || r.Etcd.Stage != Formed || len(r.Nodes()) != 3 || !r.Keys.Trusts(ca) {
		t.Errorf("from RKE1: %t, converting: %t, stage %q, %d nodes, trusts its CA: %t",
			r.FromRKE1, r.Takeover.Converting, r.Etcd.Stage, len(r.Nodes()), r.Keys.Trusts(ca))
	}
	if grown, _ := open(t, c.GrownStatePath()); grown.ID() != r.ID() || len(grown.Nodes()) != 4 {
		t.Errorf("with a worker it is cluster %s of %d nodes, want %s of 4", grown.ID(), len(grown.Nodes()), r.ID())
	}
	if ours, err := Decode(encode(t, r)); err != nil || ours.FromRKE1 || ours.ID() != r.ID() || !ours.Keys.Trusts(ca) {
		t.Errorf("saved in our format it is cluster %s, want %s with the same CA (%v)", ours.ID(), r.ID(), err)
	}

	// This is how RKE1 leaves the file after --init or an early failure.
	early, err := Decode(bytes.Replace(data, []byte(`"currentState"`), []byte(`"dropped"`), 1))
	if err != nil || early.ID() != r.ID() || early.Etcd.Stage != None {
		t.Errorf("with no current state it is cluster %s at stage %q, want %s at none (%v)",
			early.ID(), early.Etcd.Stage, r.ID(), err)
	}
}

func TestKubeconfigServer(t *testing.T) {
	r, _ := open(t, "testdata/format1.json")
	role := []string{config.RoleControlPlane}
	nodes := []config.Node{
		{Address: "192.0.2.1", HostnameOverride: "b", Role: role},
		{Address: "2001:db8::2", HostnameOverride: "a", Role: role},
	}
	for _, c := range []struct{ endpoint, live, want string }{
		{"", "", "https://[2001:db8::2]:6443"},
		{"", "https://192.0.2.1:6443", "https://192.0.2.1:6443"},
		{"api.example.com", "https://192.0.2.1:6443", "https://api.example.com:6443"},
		{"api.example.com:443", "", "https://api.example.com:443"},
		{"2001:db8::9", "", "https://[2001:db8::9]:6443"},
	} {
		cluster := &config.Cluster{ClusterName: "local", Nodes: nodes, APIEndpoint: c.endpoint}
		file, err := clientcmd.Load(Kubeconfig(cluster, r.Keys, c.live))
		if err != nil {
			t.Fatal(err)
		}
		got := file.Clusters[file.Contexts[file.CurrentContext].Cluster].Server
		if got != c.want || len(file.Contexts) != 3 {
			t.Errorf("%+v gives %s and %d contexts, want one more than the servers", c, got, len(file.Contexts))
		}
	}
}
