package pki

import (
	"crypto/x509"
	"encoding/json"
	"maps"
	"os"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"rke/internal/tools/rke1test"
)

func rke1Pairs(t *testing.T, c rke1test.Cluster) map[string]Pair {
	var state struct {
		CurrentState struct {
			CertificatesBundle map[string]struct{ CertificatePEM, KeyPEM string }
		}
	}
	if err := json.Unmarshal(must(os.ReadFile(c.StatePath())), &state); err != nil {
		t.Fatal(err)
	}
	pairs := map[string]Pair{}
	for name, entry := range state.CurrentState.CertificatesBundle {
		pairs[name] = Pair{Cert: entry.CertificatePEM, Key: entry.KeyPEM}
	}
	return pairs
}

func TestRKE1State(t *testing.T) { rke1test.Clusters(t, testRKE1State) }

func testRKE1State(t *testing.T, c rke1test.Cluster) {
	pairs, now := rke1Pairs(t, c), time.Now()
	b := must(FromPairs(pairs))
	if _, changed, err := b.WithAdmin(now); changed || err != nil || b.Custom() || b.Etcd != nil || b.ID() == "" {
		t.Errorf("admin changed %v (%v), custom %v, ID %q", changed, err, b.Custom(), b.ID())
	}
	if reason := b.Check(serverLeaf(KubeCA), pairs[APIServerName], now); reason != "its names have changed" {
		t.Errorf("RKE1's API server certificate: %q", reason)
	}
	if must(b.Rotate(nil, now)).Check(AdminLeaf(), pairs[AdminName], now) == "" {
		t.Error("a rotation spares RKE1's leaves")
	}
	rke1Etcd := peer(b, EtcdCA)
	rke1Etcd.Certificates = must(clientConfig(b.Kube, pairs[c.EtcdPair()])).Certificates
	pairs[KubeCAName] = Pair{Cert: pairs[KubeCAName].Cert}
	custom := must(FromPairs(pairs))
	for _, keys := range []Bundle{b, custom} {
		if err := handshake(must(keys.EtcdClient(now)), rke1Etcd); err != nil {
			t.Errorf("custom %v: %v", keys.Custom(), err)
		}
	}
	if !custom.Custom() || custom.ID() != b.ID() {
		t.Error("without the CA's key, the leaves are not supplied")
	}
	testRotation(t, b, false)
}

// customDir has a root, and leaves from an intermediate with PKCS#8 keys.
func customDir() (dir fstest.MapFS, issuer Bundle) {
	now := time.Now()
	root, intermediate := must(newCA("root", x509.ECDSA, now)), must(newCA("intermediate", x509.ECDSA, now))
	cross := must(must(root.signer()).crossSign(must(intermediate.signer()).cert))
	issuer.Kube = Authority{Signer: intermediate, Cross: cross}
	dir = fstest.MapFS{
		"kube-ca.pem": file(root.Cert), "kube-service-account-token-key.pem": file(root.Key),
		"kube-node-csr.pem": file("x"), "notes.txt": file("x"),
	}
	for _, name := range []string{
		AdminName, APIServerName, ProxyClientName, "kube-controller-manager",
		"kube-scheduler", "kube-proxy", NodeName, "kube-etcd-10-0-0-1",
	} {
		put(dir, name, must(issuer.Issue(serverLeaf(KubeCA), now)))
	}
	return dir, issuer
}

func file(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text)} }

func put(dir fstest.MapFS, name string, p Pair) {
	dir[name+".pem"] = file(p.Cert)
	dir[name+"-key.pem"] = file(encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(must(parseKey(p.Key))))))
}

func TestCustomCertificates(t *testing.T) {
	now := time.Now()
	dir, _ := customDir()
	dir["kube-ca.pem"].Data = append(dir["kube-ca.pem"].Data, dir["kube-admin-key.pem"].Data...)
	b := must(LoadDir(dir))
	if !b.Custom() || b.RequestHeader != b.Kube || strings.Contains(b.Kube.Trust(), "PRIVATE") {
		t.Error("the CAs were misread")
	}
	api := handshake(must(b.APIClient(now)), peer(b, KubeCA))
	etcd := handshake(must(b.EtcdClient(now)), peer(b, EtcdCA))
	if api != nil || etcd != nil {
		t.Errorf("through the intermediate: %v; %v", api, etcd)
	}
	leaf := Leaf{Name: NodeName, SuppliedAs: "kube-node-a", SANs: []string{"localhost", "10.0.0.9"}}
	pair := must(b.Issue(leaf, now))
	if pair != b.Supplied[NodeName] || b.Check(leaf, pair, now) != "" || b.Check(leaf, b.Admin, now) == "" {
		t.Error("the fallback was not used")
	}
	if got := b.Flaw(leaf); got != "is not valid for 10.0.0.9" {
		t.Errorf("the flaw: %q", got)
	}
	_, err := b.Issue(Leaf{Name: "kube-etcd-10-0-0-2"}, now)
	wantError(t, err, "kube-etcd-10-0-0-2.pem", "generate-csr")
	_, err = b.Rotate(nil, now)
	wantError(t, err, "--custom-certs")
	_, err = b.StartCARotation(false, now)
	wantError(t, err, "--custom-certs")
}

func TestCustomCertificatesWithTheCAKeyRotate(t *testing.T) {
	now, leaf := time.Now(), serverLeaf(KubeCA)
	dir, issuer := customDir()
	put(dir, KubeCAName, issuer.Kube.Signer)
	b := must(LoadDir(dir))
	rotated := must(b.Rotate([]string{leaf.Service}, now))
	pair := must(rotated.Issue(leaf, now))
	if pair == b.Supplied[leaf.Name] || rotated.Check(leaf, pair, now) != "" || rotated.Admin != b.Admin {
		t.Error("the rotation had the wrong reach")
	}
}

func TestLoadDirNamesTheFault(t *testing.T) {
	now := time.Now()
	good, issuer := customDir()
	stranger := must(New(true, now))
	type files = fstest.MapFS
	pair := func(name string, p Pair) files {
		dir := files{}
		put(dir, name, p)
		return dir
	}
	expired := must(issuer.Issue(AdminLeaf(), now.Add(-lifetime-day)))
	// A nil file is deleted.
	for want, changes := range map[string]files{
		"lack kube-ca.pem, kube-proxy-key.pem":    {"kube-ca.pem": nil, "kube-proxy-key.pem": nil},
		"lack kube-service-account-token-key.pem": {"kube-service-account-token-key.pem": nil},
		"kube-node.pem: the private key does not": {"kube-node-key.pem": good["kube-admin-key.pem"]},
		"kube-node.pem: no PEM certificate":       {"kube-node.pem": file("junk")},
		"kube-admin.pem: it does not chain":       pair(AdminName, stranger.Admin),
		"kube-ca.pem: the certificate is not a":   {"kube-ca.pem": good["kube-admin.pem"]},
		"chain to kube-apiserver-requestheader":   pair(RequestHeaderCAName, stranger.Kube.Signer),

		"has a passphrase":  {"kube-node-key.pem": file(encode("ENCRYPTED PRIVATE KEY", []byte{1}))},
		"usage serverAuth":  pair("kube-etcd-a", must(issuer.Issue(AdminLeaf(), now))),
		"has expired":       pair(AdminName, expired),
		"larger than 1 MiB": {"kube-node.pem": file(strings.Repeat("x", maxFileSize+1))},
	} {
		dir := maps.Clone(good)
		maps.Copy(dir, changes)
		maps.DeleteFunc(dir, func(_ string, f *fstest.MapFile) bool { return f == nil })
		_, err := LoadDir(dir)
		wantError(t, err, want)
	}
}
