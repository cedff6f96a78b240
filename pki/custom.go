package pki

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// NodeLoginPrefix begins the name of a custom certificate with which one kubelet logs in.
const NodeLoginPrefix = NodeName + "-"

// isSupplied is false for a custom certificate once it has been rotated, which takes the CA's key.
func (b Bundle) isSupplied(l Leaf) bool {
	return b.Custom() && b.rotatedAt(l).IsZero() && (l.CA != EtcdCA || !b.IssuesForEtcd())
}

func (b Bundle) supplied(l Leaf) (Pair, error) {
	if pair, ok := b.Supplied[l.CustomName()]; ok {
		return pair, nil
	}
	if shared, ok := b.Supplied[NodeName]; ok && b.sharedLoginServes(l) {
		return shared, nil
	}
	if l.Name == AdminName && b.Admin.Cert != "" {
		return b.Admin, nil
	}
	return Pair{}, fmt.Errorf("the custom certificates lack %[1]s.pem and %[1]s-key.pem: "+
		"run `rke cert generate-csr`, have the request signed, and run `rke up --custom-certs`", l.CustomName())
}

// sharedLoginServes reports whether kube-node stands in for the leaf, as it does in RKE1's directories. Once kubelets
// have their own logins it serves no new one, which would give all nodes their shared rights back.
func (b Bundle) sharedLoginServes(l Leaf) bool {
	return l.CustomName() == EtcdClientName || l.Name == NodeName && !b.HasNodeLogins()
}

// HasNodeLogins reports whether the custom certificates give kubelets logins of their own.
func (b Bundle) HasNodeLogins() bool { return slices.ContainsFunc(b.suppliedNames(), isNodeLogin) }

func isNodeLogin(name string) bool { return strings.HasPrefix(name, NodeLoginPrefix) }

func (b Bundle) suppliedNames() []string { return slices.Collect(maps.Keys(b.Supplied)) }

// WantsSharedLogin reports whether all kubelets are given the one kube-node.
func (b Bundle) WantsSharedLogin() bool {
	return b.isSupplied(Leaf{Service: "kubelet"}) && !b.HasNodeLogins()
}

// SharesLogin reports whether some kubelet may log in with that one.
func (b Bundle) SharesLogin() bool {
	return b.WantsSharedLogin() || len(b.Outgoing) > 0 && !slices.ContainsFunc(b.Outgoing, isNodeLogin)
}

// following keeps the certificates of before in mind, if kubelets are to give up a login that they share.
func (b Bundle) following(before Bundle) Bundle {
	if b.Outgoing = before.Outgoing; before.WantsSharedLogin() && !b.WantsSharedLogin() {
		b.Outgoing = slices.Sorted(maps.Keys(before.Supplied))
	}
	return b
}

// Flaw says why the custom certificate of a leaf would not serve, as a clause such as "is missing", or returns "".
func (b Bundle) Flaw(l Leaf) string {
	if !b.isSupplied(l) {
		return ""
	}
	pair, err := b.supplied(l)
	if err != nil {
		return "is missing"
	}
	chain, err := parseCerts(pair.Cert)
	if err != nil {
		return "is unreadable: " + err.Error()
	}
	cert := chain[0]
	sameLogin := cert.Subject.CommonName == l.CommonName && slices.Contains(cert.Subject.Organization, l.Organization)
	if l.Name == NodeName && b.HasNodeLogins() && !sameLogin {
		return fmt.Sprintf("is for %q, and not for %q", cert.Subject, l.subject())
	}
	covered := func(name string) bool { return cert.VerifyHostname(name) == nil }
	if uncovered := slices.DeleteFunc(canonicalNames(l.SANs, nil), covered); len(uncovered) > 0 {
		return "is not valid for " + strings.Join(uncovered, ", ")
	}
	return ""
}
