package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"rke/internal/plan"
	"rke/pki"
)

// Certificate is one line of `rke cert list`.
type Certificate struct {
	Host     string    `json:"host"` // a node name; empty for those in the state file
	Name     string    `json:"name"`
	CA       bool      `json:"ca"`
	Subject  string    `json:"subject"`
	Issuer   string    `json:"issuer"`
	NotAfter time.Time `json:"notAfter"`
	Expired  bool      `json:"expired"`
}

// CertificateList is the CAs, the administrator's certificate and each host's leaves.
type CertificateList struct {
	Rotation     pki.Stage     `json:"caRotation,omitempty"`
	Certificates []Certificate `json:"certificates"`
	// Problems say what is missing from the list.
	Problems []string `json:"problems"`
}

// Certificates lists what the state file and the hosts hold.
func Certificates(w *plan.World) CertificateList {
	list := CertificateList{Rotation: w.Record.Keys.Stage(), Certificates: []Certificate{}, Problems: []string{}}
	recorded := plan.ScanCertificates(w.Record.Keys.Pairs())
	for _, name := range []string{pki.KubeCAName, pki.EtcdCAName, pki.RequestHeaderCAName, pki.AdminName} {
		if recorded[name].Cert != "" {
			list.add("", name, recorded[name], w.ClusterTime())
		}
	}
	for _, h := range w.Wanted(plan.AnyNode) {
		switch {
		case h.Skipped:
		case !h.Seen():
			list.Problems = append(list.Problems, h.Label()+" was not read: "+h.Unreachable)
		case h.Foreign != "":
			list.Problems = append(list.Problems, h.Label()+" holds "+h.Foreign)
		default:
			held := plan.ScanCertificates(h.KeyPairs())
			// Only the key of the service accounts is used, so the certificate beside it may expire.
			delete(held, pki.ServiceAccountName)
			for _, name := range slices.Sorted(maps.Keys(held)) {
				if held[name].Key != "" {
					list.add(h.Name(), name, held[name], w.ClusterTime())
				}
			}
		}
	}
	return list
}

// add lists every CA of a trust list in the state file, and the first certificate of a chain.
func (l *CertificateList) add(host, name string, found plan.Certificate, now time.Time) {
	if err := found.Damage; err != nil {
		l.Problems = append(l.Problems, name+" on "+cmp.Or(host, "record")+" is damaged: "+err.Error())
		return
	}
	summaries := found.Chain
	if !summaries[0].CA {
		summaries = summaries[:1]
	} else if host != "" {
		return
	}
	for _, c := range summaries {
		l.Certificates = append(l.Certificates, Certificate{
			Host: host, Name: name, CA: c.CA, Subject: c.Subject, Issuer: c.Issuer,
			NotAfter: c.NotAfter, Expired: now.After(c.NotAfter),
		})
	}
}
