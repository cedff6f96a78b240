// Package pki makes and checks a cluster's certificates. It keeps no state and reads no clock but in LoadDir.
package pki

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Names of the bundle's entries, in the state file and in a directory of custom certificates.
const (
	KubeCAName          = "kube-ca"
	EtcdCAName          = "kube-etcd-ca"
	RequestHeaderCAName = "kube-apiserver-requestheader-ca"
	ServiceAccountName  = "kube-service-account-token"
	AdminName           = "kube-admin"
	NodeName            = "kube-node"
	APIServerName       = "kube-apiserver"
	ProxyClientName     = "kube-apiserver-proxy-client"
	EtcdClientName      = "kube-etcd-client"

	externalEtcdCAName = "kube-etcd-client-ca"
)

// CA names one of a cluster's authorities.
type CA int

// The authorities.
const (
	KubeCA CA = iota
	EtcdCA
	RequestHeaderCA
)

// String is the authority's entry name.
func (c CA) String() string {
	switch c {
	case EtcdCA:
		return EtcdCAName
	case RequestHeaderCA:
		return RequestHeaderCAName
	}
	return KubeCAName
}

// Stage is how far a CA rotation has come.
type Stage string

// A rotation goes from Stable through Trusting and Overlap back to Stable.
const (
	Stable   Stage = ""
	Trusting Stage = "trusting" // both CAs are trusted, and the old one signs
	Overlap  Stage = "overlap"  // both CAs are trusted, and the new one signs
)

// Authority is a CA that may be part of the way through a rotation.
type Authority struct {
	Signer Pair   `json:"signer"`
	Next   Pair   `json:"next,omitzero"`   // the new CA, while Trusting
	Old    string `json:"old,omitempty"`   // the CA that no longer signs
	Cross  string `json:"cross,omitempty"` // Signer's certificate as signed by Old
	Stage  Stage  `json:"stage,omitempty"`
}

// Trust returns the certificates that a peer should accept, the signer's first.
func (a Authority) Trust() string {
	if a.Stage == Stable {
		return a.Signer.Cert
	}
	return joinCerts(a.Signer.Cert, a.Next.Cert, a.Old)
}

// Bundle is all the key material that cannot be made again. Its methods never change it.
type Bundle struct {
	Kube           Authority            `json:"kube"`
	RequestHeader  Authority            `json:"requestHeader"`
	Etcd           *Authority           `json:"etcd,omitempty"` // nil: Kube signs for etcd
	ServiceAccount Pair                 `json:"serviceAccount"`
	Admin          Pair                 `json:"admin"`
	Supplied       map[string]Pair      `json:"supplied,omitempty"` // custom certificates by name
	Reissue        map[string]time.Time `json:"reissue,omitempty"`  // the last rotation, by service
	// Tokens is set once the service-account key has been rotated.
	Tokens TokenKeys `json:"tokens,omitzero"`
	// Outgoing names the custom certificates that hosts may still run, while others replace them.
	Outgoing []string `json:"outgoing,omitempty"`
}

// New makes the keys of a new cluster.
func New(singleCA bool, now time.Time) (Bundle, error) {
	var b Bundle
	if !singleCA {
		b.Etcd = &Authority{}
	}
	var err error
	for _, ca := range b.authorities() {
		if b.slot(ca).Signer, err = newCA(ca.String(), x509.ECDSA, now); err != nil {
			return Bundle{}, fmt.Errorf("making %s: %w", ca, err)
		}
	}
	if b.ServiceAccount, err = newTokenKey(now); err != nil {
		return Bundle{}, err
	}
	b, _, err = b.WithAdmin(now)
	return b, err
}

// authorities lists those that exist in their own right.
func (b Bundle) authorities() []CA {
	if b.Etcd == nil {
		return []CA{KubeCA, RequestHeaderCA}
	}
	return []CA{KubeCA, EtcdCA, RequestHeaderCA}
}

func (b *Bundle) slot(ca CA) *Authority {
	switch {
	case ca == RequestHeaderCA:
		return &b.RequestHeader
	case ca == EtcdCA && b.Etcd != nil:
		return b.Etcd
	}
	return &b.Kube
}

// Authority returns the authority that does ca's work.
func (b Bundle) Authority(ca CA) Authority { return *b.slot(ca) }

// Custom reports whether the user supplies the leaves.
func (b Bundle) Custom() bool { return len(b.Supplied) > 0 }

// Stage is that of the CA which users and pods hold. The other two may be ahead of it.
func (b Bundle) Stage() Stage { return b.Kube.Stage }

// AnyAt reports whether any authority is at this stage.
func (b Bundle) AnyAt(stage Stage) bool {
	return slices.ContainsFunc(b.authorities(), func(ca CA) bool { return b.Authority(ca).Stage == stage })
}

// Rotating reports whether any authority is being replaced.
func (b Bundle) Rotating() bool { return b.AnyAt(Trusting) || b.AnyAt(Overlap) }

// ID identifies the cluster for life, by its first service-account key. It is "" without such a key.
func (b Bundle) ID() string {
	if b.Tokens.ClusterID != "" {
		return b.Tokens.ClusterID
	}
	key, err := parseKey(b.ServiceAccount.Key)
	if err != nil {
		return ""
	}
	der, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return ""
	}
	sum := sha256.Sum256(der)
	return hex.EncodeToString(sum[:16])
}

// Trusts reports whether caPEM holds one of the cluster's own CAs. Keys are compared, so a renewed CA is the same CA.
func (b Bundle) Trusts(caPEM string) bool {
	theirs, err := parseCerts(caPEM)
	if err != nil {
		return false
	}
	ours, err := parseCerts(b.Kube.Trust())
	if err != nil {
		return false
	}
	return slices.ContainsFunc(theirs, func(their *x509.Certificate) bool { return among(ours, their) })
}

// Pairs returns the entries of the state file's certificatesBundle. A CA's Cert is its whole trust list.
func (b Bundle) Pairs() map[string]Pair {
	pairs := map[string]Pair{}
	maps.Copy(pairs, b.Supplied)
	for _, ca := range b.authorities() {
		a := b.Authority(ca)
		pairs[ca.String()] = Pair{Cert: a.Trust(), Key: a.Signer.Key}
	}
	pairs[ServiceAccountName] = b.ServiceAccount
	pairs[AdminName] = b.Admin
	return pairs
}

// canSign reports whether the key of every authority is at hand.
func (b Bundle) canSign() bool {
	for _, ca := range b.authorities() {
		if b.Authority(ca).Signer.Key == "" {
			return false
		}
	}
	return true
}

func (b Bundle) clone() Bundle {
	if b.Etcd != nil {
		etcd := *b.Etcd
		b.Etcd = &etcd
	}
	b.Supplied, b.Reissue = maps.Clone(b.Supplied), maps.Clone(b.Reissue)
	return b
}
