package pki

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	utilio "k8s.io/utils/io"
)

const maxFileSize = 1 << 20

// FromPairs reads the certificatesBundle of an RKE1 state file. Expired certificates are accepted.
// If a CA's key is absent, the leaves become Supplied.
func FromPairs(pairs map[string]Pair) (Bundle, error) {
	b := assemble(pairs)
	if b.ServiceAccount.Key == "" {
		b.ServiceAccount = pairs[APIServerName] // early RKE1 signed tokens with this key
	}
	for _, ca := range b.authorities() {
		if err := checkCA(b.Authority(ca).Signer); err != nil {
			return Bundle{}, fmt.Errorf("%s: %w", ca, err)
		}
	}
	if _, err := parseKey(b.ServiceAccount.Key); err != nil {
		return Bundle{}, fmt.Errorf("%s: %w", ServiceAccountName, err)
	}
	if b.canSign() {
		b.Supplied = nil
	} else if !b.Custom() {
		return Bundle{}, errors.New("the bundle has neither the keys of its CAs nor any certificate signed by them")
	}
	return b, nil
}

func assemble(pairs map[string]Pair) Bundle {
	b := Bundle{
		Kube:           Authority{Signer: pairs[KubeCAName]},
		RequestHeader:  Authority{Signer: pairs[RequestHeaderCAName]},
		ServiceAccount: pairs[ServiceAccountName],
		Admin:          pairs[AdminName],
		Supplied:       map[string]Pair{},
	}
	if b.RequestHeader.Signer.Cert == "" {
		b.RequestHeader = b.Kube
	}
	if pairs[EtcdCAName].Cert != "" {
		b.Etcd = &Authority{Signer: pairs[EtcdCAName]}
	}
	notLeaves := []string{KubeCAName, EtcdCAName, RequestHeaderCAName, ServiceAccountName, externalEtcdCAName}
	if pairs[externalEtcdCAName].Cert != "" {
		notLeaves = append(notLeaves, EtcdClientName) // an external etcd's client comes from cluster.yml
	}
	for name, pair := range pairs {
		if pair.Cert != "" && !slices.Contains(notLeaves, name) {
			b.Supplied[name] = pair
		}
	}
	return b
}

func checkCA(p Pair) error {
	chain, err := parseCerts(p.Cert)
	if err != nil {
		return err
	}
	if chain[0].Version >= 3 && !chain[0].IsCA {
		return errors.New("the certificate is not a CA's: it needs basicConstraints CA:TRUE")
	}
	if p.Key != "" {
		_, _, err = p.parse()
	}
	return err
}

// LoadDir reads and verifies a directory of custom certificates. It generates nothing, and reports every fault at once.
func LoadDir(dir fs.FS) (Bundle, error) {
	pairs, err := readPairs(dir)
	if err != nil {
		return Bundle{}, err
	}
	b := assemble(pairs)
	if missing := b.missingFiles(); len(missing) > 0 {
		return Bundle{}, fmt.Errorf("the custom certificates lack %s: "+
			"`rke cert generate-csr` writes the keys and requests for the components, "+
			"and any RSA key (`openssl genrsa 2048`) serves for a new cluster's service accounts",
			strings.Join(missing, ", "))
	}
	if err := b.verifyKeys(); err != nil {
		return Bundle{}, err
	}
	var faults []error
	for _, name := range slices.Sorted(maps.Keys(b.Supplied)) {
		if err := b.verifyLeaf(name, time.Now()); err != nil {
			faults = append(faults, fmt.Errorf("%s.pem: %w", name, err))
		}
	}
	if len(faults) > 0 {
		return Bundle{}, errors.Join(faults...)
	}
	return b, nil
}

func readPairs(dir fs.FS) (map[string]Pair, error) {
	entries, err := fs.ReadDir(dir, ".")
	if err != nil {
		return nil, fmt.Errorf("reading the certificate directory: %w", err)
	}
	pairs := map[string]Pair{}
	for _, entry := range entries {
		name, isPEM := strings.CutSuffix(entry.Name(), ".pem")
		if !isPEM || !strings.HasPrefix(name, "kube-") || strings.HasSuffix(name, "-csr") {
			continue
		}
		text, err := readSmall(dir, entry.Name())
		if err != nil {
			return nil, err
		}
		name, isKey := strings.CutSuffix(name, "-key")
		pair := pairs[name]
		if isKey {
			pair.Key = text
		} else if pair.Cert = joinCerts(text); pair.Cert == "" {
			return nil, fmt.Errorf("%s: no PEM certificate found", entry.Name())
		}
		pairs[name] = pair
	}
	return pairs, nil
}

func readSmall(dir fs.FS, name string) (string, error) {
	file, err := dir.Open(name)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	data, err := utilio.ReadAtMost(file, maxFileSize+1)
	if errors.Is(err, utilio.ErrLimitReached) {
		return "", fmt.Errorf("%s is larger than 1 MiB, which no certificate or key is", name)
	} else if err != nil {
		return "", fmt.Errorf("reading %s: %w", name, err)
	}
	return string(data), nil
}

// missingFiles covers what every cluster needs. Issue reports the files that depend on its nodes.
func (b Bundle) missingFiles() []string {
	var missing []string
	if b.Kube.Signer.Cert == "" {
		missing = append(missing, KubeCAName+".pem")
	}
	if b.ServiceAccount.Key == "" {
		missing = append(missing, ServiceAccountName+"-key.pem")
	}
	required := []string{
		AdminName, APIServerName, ProxyClientName, "kube-controller-manager", "kube-scheduler", "kube-proxy",
	}
	if b.Etcd != nil {
		required = append(required, EtcdClientName)
	}
	for _, name := range required {
		if _, ok := b.Supplied[name]; !ok {
			missing = append(missing, name+".pem")
		}
	}
	for name, pair := range b.Supplied {
		if pair.Key == "" {
			missing = append(missing, name+"-key.pem")
		}
	}
	slices.Sort(missing)
	return missing
}

func (b Bundle) verifyKeys() error {
	for _, ca := range b.authorities() {
		if err := checkCA(b.Authority(ca).Signer); err != nil {
			return fmt.Errorf("%s.pem: %w", ca, err)
		}
	}
	if _, err := parseKey(b.ServiceAccount.Key); err != nil {
		return fmt.Errorf("%s-key.pem: %w", ServiceAccountName, err)
	}
	return nil
}

func (b Bundle) verifyLeaf(name string, now time.Time) error {
	chain, _, err := b.Supplied[name].parse()
	if err != nil {
		return err
	}
	l := purposeOf(name)
	a := b.Authority(l.CA)
	roots, err := parseCerts(a.Trust())
	if err != nil {
		return err
	}
	caName := l.CA.String()
	if a == b.Kube {
		caName = KubeCAName
	}
	for _, usage := range l.usages() {
		if err := verifyChain(chain, roots, usage, now); err != nil {
			return explain(err, caName, usage)
		}
	}
	return nil
}

func explain(err error, caName string, usage x509.ExtKeyUsage) error {
	var invalid x509.CertificateInvalidError
	switch {
	case errors.As(err, &invalid) && invalid.Reason == x509.IncompatibleUsage:
		return fmt.Errorf("it needs the extended key usage %s: have it signed again", usage)
	case errors.As(err, &x509.UnknownAuthorityError{}):
		return fmt.Errorf("it does not chain to %s.pem: have that CA sign it, "+
			"or append the intermediate certificates to the file", caName)
	}
	return fmt.Errorf("verifying it against %s.pem: %w", caName, err)
}

// purposeOf returns the CA and the least usages that a file of this name needs.
func purposeOf(name string) Leaf {
	switch {
	case name == ProxyClientName:
		return Leaf{CA: RequestHeaderCA, Client: true}
	case name == EtcdClientName:
		return Leaf{CA: EtcdCA, Client: true}
	case strings.HasPrefix(name, "kube-etcd-"):
		return Leaf{CA: EtcdCA, Server: true, Client: true}
	case name == APIServerName, strings.HasPrefix(name, "kube-kubelet-"):
		return Leaf{Server: true}
	}
	return Leaf{Client: true}
}
