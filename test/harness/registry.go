//go:build linux

package harness

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"testing"

	"golang.org/x/crypto/bcrypt"
)

// Registry serves everything published in the lab, to those who log in. The hosts' Docker knows it
// as an insecure registry. With Lab.Offline it is the only one that a cluster can use.
type Registry struct {
	URL, User, Password string
}

const registrySettings = `version: 0.1
log: {level: warn}
storage: {filesystem: {rootdirectory: %q}, maintenance: {readonly: {enabled: %t}}}
http: {addr: %q}
auth: {htpasswd: {realm: lab, path: %q}}
`

// StartRegistry starts the registry. It runs until this test ends.
func (l *Lab) StartRegistry(t testing.TB) Registry {
	t.Helper()
	return l.startRegistry(t, filepath.Join(l.Dir, "images"), true)
}

// StartEmptyRegistry starts one that holds nothing and takes pushes.
func (l *Lab) StartEmptyRegistry(t testing.TB) Registry {
	t.Helper()
	return l.startRegistry(t, filepath.Join(l.Dir, "pushed"), false)
}

func (l *Lab) startRegistry(t testing.TB, store string, readOnly bool) Registry {
	t.Helper()
	r := Registry{URL: Workstation + ":5001", User: "puller", Password: rand.Text()}
	hash, err := bcrypt.GenerateFromPassword([]byte(r.Password), bcrypt.MinCost)
	NoError(t, err)
	passwords, settings := filepath.Join(l.Dir, "htpasswd"), filepath.Join(l.Dir, "private-registry.yml")
	writeFile(t, passwords, r.User+":"+string(hash)+"\n")
	writeFile(t, settings, fmt.Sprintf(registrySettings, store, readOnly, r.URL, passwords))
	Start(t, l.Command("docker-registry", "serve", settings))
	Eventually(t, "the private registry", func() error {
		conn, err := l.Dial(t.Context(), "tcp", r.URL)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return r
}

// YAML is the private_registries key that makes this the default registry.
func (r Registry) YAML() string {
	return fmt.Sprintf("private_registries: [{url: %q, user: %q, password: %q, is_default: true}]\n",
		r.URL, r.User, r.Password)
}
