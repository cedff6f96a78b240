//go:build linux

package harness

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"
)

// Door is a port and a path that a client certificate may open.
type Door string

// The doors of an etcd or control plane host.
const (
	EtcdDoor       Door = "2379/version"
	EtcdPeerDoor   Door = "2380/members"
	APIDoor        Door = "6443/api"
	SecretsDoor    Door = "6443/api/v1/secrets"
	ControllerDoor Door = "10257/metrics"
)

// Login is a copy of a client certificate and its key, as whoever had a host could keep one.
type Login struct {
	name string
	pair tls.Certificate
}

// NewLogin takes both in PEM.
func NewLogin(t testing.TB, name, cert, key string) Login {
	t.Helper()
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	NoError(t, err)
	return Login{name, pair}
}

// Login copies a certificate such as "kube-node" from the host.
func (h Host) Login(t testing.TB, prefix, name string) Login {
	t.Helper()
	stem := path.Join("/", prefix, "etc/kubernetes/ssl", name)
	return NewLogin(t, name+" of "+h.Name(), h.ReadFile(t, stem+".pem"), h.ReadFile(t, stem+"-key.pem"))
}

// Opens waits until the host serves the login at each door.
func (l Login) Opens(t testing.TB, h Host, doors ...Door) {
	t.Helper()
	l.await(t, h, doors, true)
}

// IsRefused waits until the host turns the login away at each door. Silence is no refusal.
func (l Login) IsRefused(t testing.TB, h Host, doors ...Door) {
	t.Helper()
	l.await(t, h, doors, false)
}

func (l Login) await(t testing.TB, h Host, doors []Door, want bool) {
	t.Helper()
	for _, door := range doors {
		Within(t, 30*time.Second, fmt.Sprintf("the answer to %s at %s:%s", l.name, h.Name(), door), func() error {
			opens, err := l.try(h, door)
			if err == nil && opens != want {
				err = fmt.Errorf("it is let in: %v", opens)
			}
			return err
		})
	}
}

func (l Login) try(h Host, door Door) (opens bool, err error) {
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{
		DialContext: h.lab.Dial, DisableKeepAlives: true,
		TLSClientConfig: &tls.Config{
			InsecureSkipVerify: true,
			// Left to itself, Go would hold back a certificate whose CA the server does not name.
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &l.pair, nil },
		},
	}}
	response, err := client.Get("https://" + h.Address() + ":" + string(door))
	if err != nil && strings.Contains(err.Error(), "remote error: tls:") {
		return false, nil
	} else if err != nil {
		return false, err
	}
	_ = response.Body.Close()
	if code := response.StatusCode; code == http.StatusUnauthorized || code == http.StatusForbidden {
		return false, nil
	} else if code != http.StatusOK {
		return false, fmt.Errorf("it answers %s", response.Status)
	}
	return true, nil
}
