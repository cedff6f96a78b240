package pki

import (
	"crypto/x509"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
)

func TestCheck(t *testing.T) {
	now := time.Now()
	b, leaf := must(New(false, now)), serverLeaf(KubeCA)
	fit := must(b.Issue(leaf, now))
	for name, c := range map[string]struct {
		change func(*Leaf, *Pair)
		want   string
	}{
		"unchanged": {func(*Leaf, *Pair) {}, ""},
		"names respelt": {
			func(l *Leaf, _ *Pair) { l.SANs = []string{"FD00:0::1", "LocalHost", "127.0.0.1", "localhost"} }, "",
		},
		"no key":          {func(_ *Leaf, p *Pair) { p.Key = "" }, "missing"},
		"cut short":       {func(_ *Leaf, p *Pair) { p.Cert = p.Cert[:200] }, "damaged"},
		"another's key":   {func(_ *Leaf, p *Pair) { p.Key = b.Admin.Key }, "does not belong"},
		"another CA":      {func(l *Leaf, _ *Pair) { l.CA = EtcdCA }, "another CA"},
		"new group":       {func(l *Leaf, _ *Pair) { l.Organization = "x" }, "subject"},
		"no longer dials": {func(l *Leaf, _ *Pair) { l.Client = false }, "usages"},
		"name dropped":    {func(l *Leaf, _ *Pair) { l.SANs = l.SANs[1:] }, "names"},
	} {
		l, p := leaf, fit
		c.change(&l, &p)
		if got := b.Check(l, p, now); (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	if reason := b.Check(leaf, fit, now.Add(-12*time.Hour)); reason != "" {
		t.Errorf("with a slow clock: %s", reason)
	}
}

func TestRenewalIsAskedForOnlyWhenItHelps(t *testing.T) {
	now := time.Now()
	b, leaf := must(New(true, now)), serverLeaf(KubeCA)
	end := now.Add(lifetime)
	short := must(b.Issue(leaf, now.Add(-100*day)))
	for before, want := range map[time.Duration]string{
		140 * day: "", 110 * day: "it expires on", 50 * day: "it expired on", -day: "",
	} {
		if got := b.Check(leaf, short, end.Add(-before)); (got == "") != (want == "") || !strings.HasPrefix(got, want) {
			t.Errorf("%v before the CA's end: got %q, want %q", before, got, want)
		}
	}
	last := must(b.Issue(leaf, end.Add(-5*day)))
	if got := must(Describe(last.Cert))[0].NotAfter; got.After(end) {
		t.Errorf("the leaf outlives its CA: %v", got)
	}
	if reason := b.Check(leaf, last, end.Add(-4*day)); reason != "" {
		t.Errorf("a leaf that ends with its CA: %s", reason)
	}
	_, err := b.Issue(leaf, end.Add(day))
	wantError(t, err, "expired", "--rotate-ca")
}

func TestClientsWorkWithAnExpiredAdmin(t *testing.T) {
	now := time.Now()
	b := must(New(false, now))
	b.Admin = must(b.Issue(AdminLeaf(), now.Add(-lifetime-day)))
	if err := handshake(must(b.APIClient(now)), peer(b, KubeCA)); err != nil {
		t.Error(err)
	}
	if handshake(peer(b, KubeCA), peer(b, EtcdCA)) == nil {
		t.Error("the cluster's CA opens etcd")
	}
	renewed, changed, err := b.WithAdmin(now)
	if err != nil || !changed || renewed.Check(AdminLeaf(), renewed.Admin, now) != "" {
		t.Errorf("WithAdmin: changed %v, %v", changed, err)
	}
}

func TestBundleSurvivesTheStateFile(t *testing.T) {
	now := time.Now()
	stable := must(New(false, now))
	b := must(must(stable.Rotate(nil, now)).StartCARotation(false, now))
	var read Bundle
	if err := json.Unmarshal(must(json.Marshal(b)), &read); err != nil || !reflect.DeepEqual(read, b) {
		t.Errorf("JSON changed the bundle (%v)", err)
	}
	if !reflect.DeepEqual(must(FromPairs(stable.Pairs())), stable) {
		t.Error("Pairs and FromPairs changed the bundle")
	}
}

func TestCSRIsRedoneOnlyWhenItsNamesChange(t *testing.T) {
	leaf := serverLeaf(KubeCA)
	csr, key, err := CSR(leaf, "", "")
	if again, _, _ := CSR(leaf, key, csr); err != nil || again != csr {
		t.Fatalf("a fit request was redone (%v)", err)
	}
	leaf.SANs = append(leaf.SANs, "api.example")
	next, sameKey, err := CSR(leaf, key, csr)
	if err != nil || sameKey != key {
		t.Fatalf("the key was replaced (%v)", err)
	}
	r := must(x509.ParseCertificateRequest(blocks(next)[0].Bytes))
	if r.CheckSignature() != nil || r.DNSNames[0] != "api.example" || len(r.IPAddresses) != 2 {
		t.Errorf("names: %v %v", r.DNSNames, r.IPAddresses)
	}
	_, _, err = CSR(leaf, "not a key", csr)
	wantError(t, err, "kube-apiserver-key.pem")
}

func TestKubeconfig(t *testing.T) {
	const name = "odd \"name\": #é\n"
	b := must(New(true, time.Now()))
	text := Kubeconfig(name, []Server{{"a", "https://[fd00::1]:6443"}}, "https://api.example:6443", b)
	config := must(clientcmd.Load(text))
	if err := clientcmd.Validate(*config); err != nil {
		t.Fatal(err)
	}
	if config.CurrentContext != name ||
		config.Clusters[config.Contexts[name+"-a"].Cluster].Server != "https://[fd00::1]:6443" ||
		string(config.AuthInfos["kube-admin-"+name].ClientKeyData) != b.Admin.Key ||
		string(config.Clusters[name].CertificateAuthorityData) != b.Kube.Trust() {
		t.Errorf("it reads back wrongly:\n%s", text)
	}
	if !strings.Contains(string(text), "    server: \"https://api.example:6443\"\n") {
		t.Error("the server line is not the one that scripts edit")
	}
}

func BenchmarkLeaves(b *testing.B) {
	now := time.Now()
	for _, kind := range []x509.PublicKeyAlgorithm{x509.ECDSA, x509.RSA} {
		keys, leaf := Bundle{Kube: Authority{Signer: must(newCA("ca", kind, now))}}, serverLeaf(KubeCA)
		pair := must(keys.Issue(leaf, now))
		b.Run("Issue/"+kind.String(), func(b *testing.B) {
			for b.Loop() {
				must(keys.Issue(leaf, now))
			}
		})
		b.Run("Check/"+kind.String(), func(b *testing.B) {
			for b.Loop() {
				keys.Check(leaf, pair, now)
			}
		})
	}
}
