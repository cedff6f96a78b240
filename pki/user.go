package pki

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// MaxUserTTL bounds a login that only a new CA can revoke.
const MaxUserTTL = 365 * day

// User is a person's login. It has the rights that RBAC gives its name and groups, and no others.
type User struct {
	Name   string
	Groups []string
	TTL    time.Duration
}

// Check refuses the names that carry rights of their own.
func (u User) Check() error {
	const longest = 64 // X.509's limit
	for _, name := range append([]string{u.Name}, u.Groups...) {
		switch {
		case name == "" || name != strings.TrimSpace(name) || strings.ContainsFunc(name, unicode.IsControl):
			return fmt.Errorf("%q cannot name a user or a group; is a variable empty?", name)
		case len(name) > longest:
			return fmt.Errorf("%.20q… is longer than %d bytes", name, longest)
		case strings.HasPrefix(name, "system:"):
			return fmt.Errorf("%q is of Kubernetes' own, and has rights that you did not grant. "+
				"Choose another name, and bind a role to it", name)
		}
	}
	if slices.Contains([]string{AdminName, APIServerName, ProxyClientName}, u.Name) {
		return fmt.Errorf("%q is a login of the cluster's own; choose another name", u.Name)
	}
	if u.TTL < time.Minute || u.TTL > MaxUserTTL {
		return fmt.Errorf("--ttl is %s; it must be from 1m to %dh", u.TTL, MaxUserTTL/time.Hour)
	}
	return nil
}

// IssueUser makes the login. It ends no later than the CA.
func (b Bundle) IssueUser(u User, now time.Time) (Pair, error) {
	if b.Kube.Signer.Key == "" {
		return Pair{}, errors.New("this cluster has custom certificates and rke does not hold their CA's key; " +
			"have that CA sign the user's certificate, or use OIDC")
	}
	ca, err := b.Kube.Signer.signer()
	if err = cmp.Or(u.Check(), err); err != nil {
		return Pair{}, err
	}
	if ca.expired(now) {
		return Pair{}, expiredError(ca.cert)
	}
	t := Leaf{CommonName: u.Name, Client: true}.template(now)
	t.Subject.Organization, t.NotBefore, t.NotAfter = u.Groups, now.Add(-10*time.Minute), now.Add(u.TTL)
	pair, err := ca.issue(t, ca.cert.PublicKeyAlgorithm)
	pair.Cert += b.Kube.Cross
	return pair, err
}

// AcceptedBy reports whether a server that trusts these CAs would let the login in.
func (p Pair) AcceptedBy(trustPEM string, now time.Time) bool {
	chain, chainErr := parseCerts(p.Cert)
	roots, rootsErr := parseCerts(trustPEM)
	return chainErr == nil && rootsErr == nil && verifyChain(chain, roots, x509.ExtKeyUsageClientAuth, now) == nil
}

// UserKubeconfig has one context, which points at server.
func UserKubeconfig(clusterName, server, user string, login Pair, b Bundle) ([]byte, error) {
	name := user + "@" + clusterName
	c := clientcmdapi.NewConfig()
	c.Clusters[clusterName] = &clientcmdapi.Cluster{Server: server, CertificateAuthorityData: []byte(b.Kube.Trust())}
	c.AuthInfos[name] = &clientcmdapi.AuthInfo{
		ClientCertificateData: []byte(login.Cert), ClientKeyData: []byte(login.Key),
	}
	c.Contexts[name], c.CurrentContext = &clientcmdapi.Context{Cluster: clusterName, AuthInfo: name}, name
	return clientcmd.Write(*c)
}
