package report

import (
	"slices"
	"strings"
	"testing"

	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/tools/plantest"
)

func TestBothReportsOnEtcdAgree(t *testing.T) {
	w := plantest.Built(t)
	seen := &w.Hosts[0].Etcd
	seen.Size, seen.Members = 42, append(seen.Members, machine.EtcdMember{ID: 9, PeerURL: "https://192.0.2.9:2380"})
	full, brief := Etcd(w), w.Health().Etcd.Members
	if full.Healthy || len(full.Members) != 2 || len(brief) != 2 {
		t.Fatalf("got %+v and %+v", full, brief)
	}
	for i, m := range full.Members {
		stray := m.Host == "https://192.0.2.9:2380"
		if m.Host != brief[i].Host || m.Size != brief[i].Size || m.Healthy == stray || (m.Problem != "") != stray {
			t.Errorf("got %+v and %+v", m, brief[i])
		}
	}
}

func TestWithoutAQuorumTheEtcdHostsAreListed(t *testing.T) {
	w := plantest.Built(t)
	w.Hosts[0].Etcd.Healthy, w.Hosts[0].Etcd.Alarms = false, []machine.EtcdAlarm{{Kind: plan.NoSpace}}
	r := Etcd(w)
	if r.Healthy || len(r.Members) != 1 || r.Members[0].Problem == "" || len(r.Members[0].Alarms) != 1 {
		t.Errorf("got %+v", r)
	}
}

func TestTheReportsOnCertificatesAgree(t *testing.T) {
	w := plantest.Built(t)
	w.Now = w.Now.AddDate(200, 0, 0)
	list, brief := Certificates(w), w.Health().Certificates
	for _, c := range brief {
		same := func(l Certificate) bool { return l.Host == c.Host && l.Name == c.Name && l.NotAfter.Equal(c.Expires) }
		if !slices.ContainsFunc(list.Certificates, same) {
			t.Errorf("%+v is not in the list", c)
		}
	}
	if !slices.ContainsFunc(brief, func(c plan.CertificateHealth) bool { return c.Host == "n2" }) {
		t.Errorf("n2 is not in %+v", brief)
	}
	if notices := strings.Join(Notices(w), "\n"); !strings.Contains(notices, "kube-ca expired") {
		t.Errorf("got %q", notices)
	}
}
