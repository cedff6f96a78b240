package pki

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// No user and no pod holds etcd's CA, so it can be replaced in one run, and rke can make it even where the other
// certificates are custom ones.

// IssuesForEtcd reports whether etcd has a CA of its own, whose leaves rke makes.
func (b Bundle) IssuesForEtcd() bool {
	return b.Etcd != nil && b.Etcd.Signer.Key != "" && !slices.ContainsFunc(b.suppliedNames(), isForEtcd)
}

func isForEtcd(name string) bool { return purposeOf(name).CA == EtcdCA }

func (b *Bundle) dropSuppliedForEtcd() {
	maps.DeleteFunc(b.Supplied, func(name string, _ Pair) bool { return isForEtcd(name) })
}

// newEtcdCA has the key type of the present one, since etcd's cipher settings may allow no other.
func (b Bundle) newEtcdCA(now time.Time) (Pair, error) {
	present, err := parseCerts(b.Authority(EtcdCA).Signer.Cert)
	if err != nil {
		return Pair{}, fmt.Errorf("%s: %w", EtcdCA, err)
	}
	ca, err := newCA(successorName(EtcdCA, present[0], now), present[0].PublicKeyAlgorithm, now)
	if err != nil {
		return Pair{}, fmt.Errorf("making the new %s: %w", EtcdCA, err)
	}
	return ca, nil
}

// StartEtcdCARotation makes a new CA for etcd alone, and has it trusted.
func (b Bundle) StartEtcdCARotation(now time.Time) (Bundle, error) {
	next, err := b.newEtcdCA(now)
	if err != nil {
		return Bundle{}, err
	}
	b.Etcd = &Authority{Signer: b.Authority(EtcdCA).Signer, Next: next, Stage: Trusting}
	return b, nil
}

// WithNewEtcdCA ends all trust in etcd's present CA at once, so it is only for an etcd that is founded anew.
func (b Bundle) WithNewEtcdCA(now time.Time) (Bundle, error) {
	ca, err := b.newEtcdCA(now)
	if err != nil {
		return Bundle{}, err
	}
	b = b.clone()
	b.Etcd = &Authority{Signer: ca}
	b.dropSuppliedForEtcd()
	return b, nil
}
