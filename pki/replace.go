package pki

import (
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// WithCustom is b with the content of a certificate directory. It keeps an etcd CA that rke made.
func (b Bundle) WithCustom(dir Bundle) Bundle {
	next := dir.clone().following(b).WithNewerTokenKeys(b)
	if dir.Etcd == nil && b.Etcd != nil && (b.IssuesForEtcd() || b.Etcd.Stage == Trusting) {
		if next.Etcd = b.Etcd; b.IssuesForEtcd() {
			next.dropSuppliedForEtcd()
		}
	}
	return next
}

// Replace is WithCustom for good. Who retires a CA means to shut out its keys, so etcd's CA is replaced as well.
func (b Bundle) Replace(dir Bundle, now time.Time) (Bundle, error) {
	next := b.WithCustom(dir)
	if dir.Etcd == nil && next.IssuesForEtcd() && !next.Rotating() && HasOtherCA(b.Kube.Trust(), next.Kube.Trust()) {
		return next.StartEtcdCARotation(now)
	}
	return next, nil
}

// CheckReplacement says why hosts could not go one at a time from b to the custom certificates of next.
func (b Bundle) CheckReplacement(next Bundle, now time.Time) error {
	const order = "Change the CA in three runs of `rke up --custom-certs`: add the new CA to the old one's file, " +
		"replace the other certificates, then take the old CA out"
	switch {
	case next.ID() != b.ID():
		return errors.New("the certificate directory has another service-account key than the cluster, " +
			"so every pod's token would stop working. " +
			"Put back kube-service-account-token-key.pem; the control plane hosts have it in /etc/kubernetes/ssl")
	case b.Stage() != Stable:
		return errors.New("a CA rotation is under way: " +
			"end it with `rke cert rotate --finish` before supplying certificates")
	case b.HasNodeLogins() && !next.HasNodeLogins():
		return errors.New("the cluster's kubelets have logins of their own, and the certificate directory has none, " +
			"so every node could read every Secret again. Put back the files " + NodeLoginPrefix + "*.pem")
	case !b.Trusts(next.Kube.Trust()):
		return errors.New("the certificate directory has another CA than the cluster, " +
			"and hosts would stop trusting each other. " + order)
	}
	if name := b.firstUntrusted(next.Supplied, now); name != "" {
		return fmt.Errorf("%s.pem is from a CA that the hosts do not trust yet. %s", name, order)
	}
	if name := next.firstUntrusted(b.Supplied, now); name != "" {
		return fmt.Errorf("the hosts still use a %s.pem from a CA that the certificate directory no longer has. %s",
			name, order)
	}
	return nil
}

// firstUntrusted names a leaf of a CA that b lacks. An expired one works nowhere, so it does not count.
func (b Bundle) firstUntrusted(leaves map[string]Pair, now time.Time) string {
	for _, name := range slices.Sorted(maps.Keys(leaves)) {
		chain, leafErr := parseCerts(leaves[name].Cert)
		roots, rootErr := parseCerts(b.Authority(purposeOf(name).CA).Trust())
		unexpired := func(ca *x509.Certificate) bool { return now.Before(ca.NotAfter) }
		if leafErr != nil || rootErr != nil || !slices.ContainsFunc(roots, unexpired) {
			continue
		}
		if errors.As(verifyChain(chain, roots, x509.ExtKeyUsageAny, now), &x509.UnknownAuthorityError{}) {
			return name
		}
	}
	return ""
}
