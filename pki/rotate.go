package pki

import (
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// everyService is the key in Reissue of a rotation that named no service.
const everyService = "all"

// Services lists the values of --service.
func Services() []string {
	return []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-proxy", "kube-scheduler", "kubelet"}
}

// CheckServices refuses a name that is not among Services.
func CheckServices(services []string) error {
	for _, service := range services {
		if !slices.Contains(Services(), service) {
			return fmt.Errorf("unknown service %q: use one of %s", service, strings.Join(Services(), ", "))
		}
	}
	return nil
}

func (b Bundle) rotatedAt(l Leaf) time.Time {
	if own := b.Reissue[l.Service]; own.After(b.Reissue[everyService]) {
		return own
	}
	return b.Reissue[everyService]
}

// Rotate has every present leaf of the services reissued. With no service it means all, the administrator's too.
func (b Bundle) Rotate(services []string, now time.Time) (Bundle, error) {
	if err := CheckServices(services); err != nil {
		return Bundle{}, err
	}
	signers, err := b.signers()
	if err != nil {
		return Bundle{}, err
	}
	for _, ca := range b.authorities() {
		if signers[ca].expired(now) {
			return Bundle{}, expiredError(signers[ca].cert)
		}
	}
	if len(services) == 0 {
		services = []string{everyService}
	}
	before := b
	b = b.clone()
	if b.Reissue == nil {
		b.Reissue = map[string]time.Time{}
	}
	stamp := b.nextRotationTime(now)
	for _, service := range services {
		b.Reissue[service] = stamp
	}
	return b.following(before).withValidAdmin(now)
}

// nextRotationTime is later than every earlier rotation, even if that was made by a clock that ran ahead.
func (b Bundle) nextRotationTime(now time.Time) time.Time {
	stamp := now.UTC().Round(0)
	for _, earlier := range b.Reissue {
		if !stamp.After(earlier) {
			stamp = earlier.Add(time.Second)
		}
	}
	return stamp
}

func (b Bundle) withValidAdmin(now time.Time) (Bundle, error) {
	b, _, err := b.WithAdmin(now)
	return b, err
}

func (b Bundle) signers() (map[CA]signer, error) {
	if !b.canSign() {
		return nil, errors.New("this cluster has custom certificates and rke does not hold their CA's key: " +
			"put new ones in the certificate directory (`rke cert generate-csr` writes the requests) " +
			"and run `rke up --custom-certs`")
	}
	signers := map[CA]signer{}
	for _, ca := range b.authorities() {
		s, err := b.Authority(ca).Signer.signer()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", ca, err)
		}
		signers[ca] = s
	}
	return signers, nil
}

// StartCARotation makes the new CAs and has them trusted. From here on rke issues every leaf, custom ones too.
// An expired CA has no working peer to wait for, so its successor signs at once.
func (b Bundle) StartCARotation(singleCA bool, now time.Time) (Bundle, error) {
	if b.Rotating() {
		return Bundle{}, errors.New("a CA rotation is under way: " +
			"end it with `rke cert rotate --rotate-ca --finish` before starting another")
	}
	b = b.clone()
	if b.Etcd == nil && !singleCA {
		b.Etcd = &Authority{Signer: b.Kube.Signer}
	}
	signers, err := b.signers()
	if err != nil {
		return Bundle{}, err
	}
	for _, ca := range b.authorities() {
		a, old := b.slot(ca), signers[ca]
		if ca == EtcdCA && singleCA {
			a.Next = b.Kube.Next
		} else if a.Next, err = newCA(successorName(ca, old.cert, now), old.cert.PublicKeyAlgorithm, now); err != nil {
			return Bundle{}, fmt.Errorf("making the new %s: %w", ca, err)
		}
		if old.expired(now) {
			a.Old, a.Signer = a.Signer.Cert, a.Next
		}
		a.Stage = Trusting
	}
	if len(b.Outgoing) == 0 {
		b.Outgoing = slices.Sorted(maps.Keys(b.Supplied))
	}
	b.Supplied = nil
	return b.withValidAdmin(now)
}

// successorName differs from the old name, or the cross-signed certificate would look self-issued.
func successorName(ca CA, old *x509.Certificate, now time.Time) string {
	name := fmt.Sprintf("%s@%d", ca, now.Unix())
	if name == old.Subject.CommonName {
		return successorName(ca, old, now.Add(time.Second))
	}
	return name
}

// SignWithNext makes the new CAs sign. Call it once every host trusts them.
func (b Bundle) SignWithNext(now time.Time) (Bundle, error) {
	if !b.AnyAt(Trusting) {
		return Bundle{}, errors.New("no new CA is waiting to sign: start with `rke cert rotate --rotate-ca`")
	}
	b = b.clone()
	if b.Stage() == Trusting {
		b.Outgoing = nil
	}
	if b.Etcd != nil && b.Etcd.Stage == Trusting {
		b.dropSuppliedForEtcd()
	}
	for _, ca := range b.authorities() {
		a := b.slot(ca)
		if a.Stage != Trusting {
			continue
		}
		next, err := a.inOverlap(ca != EtcdCA, now)
		if err != nil {
			return Bundle{}, fmt.Errorf("%s: %w", ca, err)
		}
		*a = next
	}
	return b.withValidAdmin(now)
}

// inOverlap has the old CA vouch for the new one, if there are clients that may not have heard of that.
func (a Authority) inOverlap(hasOutsideClients bool, now time.Time) (Authority, error) {
	if a.Signer == a.Next {
		return Authority{Signer: a.Next, Old: a.Old, Stage: Overlap}, nil
	}
	overlap := Authority{Signer: a.Next, Old: a.Signer.Cert, Stage: Overlap}
	if !hasOutsideClients {
		return overlap, nil
	}
	old, err := a.Signer.signer()
	if err != nil {
		return Authority{}, err
	}
	next, err := a.Next.signer()
	if err == nil && whyNoCrossSign(old.cert, now) == "" {
		overlap.Cross, err = old.crossSign(next.cert)
	}
	return overlap, err
}

// HasOldInnerCA reports whether etcd's old CA or the front proxy's is trusted, although the new one signs.
func (b Bundle) HasOldInnerCA() bool {
	return b.Etcd != nil && b.Etcd.Stage == Overlap || b.RequestHeader.Stage == Overlap && b.RequestHeader.Old != ""
}

// DropOldInnerCAs ends that trust, which no user needs. The proxy's login stays cross-signed until the rotation is
// finished, for aggregated API servers that read their CA only once.
func (b Bundle) DropOldInnerCAs() Bundle {
	b = b.clone()
	if b.Etcd != nil && b.Etcd.Stage == Overlap {
		b.Etcd = &Authority{Signer: b.Etcd.Signer}
	}
	if b.RequestHeader.Stage == Overlap {
		b.RequestHeader.Old = ""
	}
	return b
}

func whyNoCrossSign(ca *x509.Certificate, now time.Time) string {
	switch {
	case !now.Before(ca.NotAfter):
		return "expired on " + date(ca.NotAfter)
	case ca.MaxPathLenZero:
		return "may not sign another CA"
	}
	return ""
}

// RotationWarnings says what a CA rotation, about to start or under way, has to skip.
func (b Bundle) RotationWarnings(now time.Time) []string {
	var warnings []string
	for _, ca := range []CA{KubeCA, RequestHeaderCA} {
		a := b.Authority(ca)
		retiring, err := parseCerts(a.Old + a.Signer.Cert)
		if err != nil {
			warnings = append(warnings, fmt.Sprintf("%s: %v", ca, err))
		} else if why := whyNoCrossSign(retiring[0], now); why != "" {
			warnings = append(warnings, fmt.Sprintf("The old %s %s, so it cannot vouch for the new one: "+
				"pods that trust only the old CA must be restarted, and copies of the kubeconfig replaced", ca, why))
		}
	}
	return warnings
}

// FinishCARotation ends the trust in the old CAs.
func (b Bundle) FinishCARotation() (Bundle, error) {
	if b.Stage() != Overlap {
		return Bundle{}, errors.New("there is no CA rotation ready to finish: run `rke cert rotate --rotate-ca` first")
	}
	b = b.clone()
	b.Admin.Cert = strings.TrimSuffix(b.Admin.Cert, b.Kube.Cross)
	for _, ca := range b.authorities() {
		*b.slot(ca) = Authority{Signer: b.Authority(ca).Signer}
	}
	if b.Etcd != nil && b.Etcd.Signer == b.Kube.Signer {
		b.Etcd = nil
	}
	return b, nil
}
