package hosts

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// hostKeys decides whether a host is the one that it was.
type hostKeys struct {
	checking string
	pinned   map[string]string
	accept   []string

	mu     sync.Mutex
	files  map[string]*knownHostsFile
	learnt map[string]string
}

// configure sets the check of r's key, and asks the host for the kinds of key that can be checked.
func (h *hostKeys) configure(c *ssh.ClientConfig, r *route) error {
	if h.checking == "off" {
		c.HostKeyCallback = ssh.InsecureIgnoreHostKey()
		return nil
	}
	known, err := h.known(r)
	if err != nil {
		return &Error{Address: r.address, Cause: BadSettings, Err: err,
			Detail: fmt.Sprintf("known_hosts cannot be read: %v", err), Remedy: "repair the file or its permissions"}
	}
	h.mu.Lock()
	pin := parsePin(cmp.Or(h.learnt[r.pin], h.pinned[r.pin]))
	h.mu.Unlock()
	known.keys = slices.DeleteFunc(known.keys, pin.replaces)
	c.HostKeyAlgorithms = hostKeyAlgorithms(known, pin.key)
	c.HostKeyCallback = func(_ string, _ net.Addr, key ssh.PublicKey) error { return h.verify(r, known, pin, key) }
	return nil
}

func (h *hostKeys) known(r *route) (known knownHost, err error) {
	for _, path := range r.knownHosts {
		file, err := h.file(path)
		if err == nil {
			err = file.addTo(&known, r.knownAs)
		}
		if err != nil {
			return known, err
		}
	}
	return known, nil
}

func (h *hostKeys) file(path string) (file *knownHostsFile, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.files[path] == nil {
		h.files[path], err = readKnownHosts(path)
	}
	return h.files[path], err
}

func (h *hostKeys) verify(r *route, known knownHost, old pin, shown ssh.PublicKey) error {
	key, certified := shown, false
	if cert, ok := shown.(*ssh.Certificate); ok {
		key = cert.Key
		certified = slices.ContainsFunc(known.authorities, func(check ssh.HostKeyCallback) bool {
			return check(r.knownAs, &net.TCPAddr{}, cert) == nil
		})
	}
	presents := fmt.Sprintf("it presents %s %s", key.Type(), ssh.FingerprintSHA256(key))
	if slices.ContainsFunc(known.revoked, func(k ssh.PublicKey) bool { return sameKey(k, key) }) {
		return &Error{Address: r.address, Cause: HostKeyChanged,
			Detail: presents + ", which known_hosts marks as revoked", Remedy: "give the host a new key"}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	refusal := &Error{Address: r.address, Cause: HostKeyChanged,
		Remedy: "if the host was rebuilt, run again with --accept-host-key " + r.address +
			"; if not, someone may be in between"}
	next := pin{key: key, stale: old.stale}
	switch {
	case certified || slices.ContainsFunc(known.keys, func(k knownhosts.KnownKey) bool { return sameKey(k.Key, key) }):
	case h.accepts(r) && h.learnt[r.pin] == "":
		for _, line := range known.keys {
			next.stale = append(next.stale, ssh.FingerprintSHA256(line.Key))
		}
	case len(known.keys) > 0:
		line := known.keys[0]
		refusal.Detail = fmt.Sprintf("%s, but %s:%d has %s",
			presents, line.Filename, line.Line, ssh.FingerprintSHA256(line.Key))
		return refusal
	case old.damaged:
		refusal.Detail = presents + ", and the key pinned in the state file cannot be read"
		return refusal
	case old.key != nil && !sameKey(old.key, key):
		refusal.Detail = fmt.Sprintf("%s, but %s was pinned", presents, ssh.FingerprintSHA256(old.key))
		return refusal
	case old.key == nil && h.distrustsNewKey(r) != "":
		return &Error{Address: r.address, Cause: HostKeyUnknown,
			Detail: presents + ", and " + h.distrustsNewKey(r),
			Remedy: "add the key to known_hosts, or run again with --accept-host-key " + r.address}
	}
	h.learnt[r.pin] = next.String()
	return nil
}

// distrustsNewKey says why a key that is on record nowhere is not pinned, or returns "".
func (h *hostKeys) distrustsNewKey(r *route) string {
	switch {
	case h.checking == "strict":
		return "ssh_host_key_checking is strict"
	case h.checking == "" && r.strict:
		return "~/.ssh/config has StrictHostKeyChecking yes"
	case r.proxied && r.via == nil:
		return "may be another machine: it was dialled directly, without the proxy that ~/.ssh/config has for it"
	}
	return ""
}

func (h *hostKeys) accepts(r *route) bool {
	return slices.ContainsFunc(h.accept, func(host string) bool {
		return strings.EqualFold(host, r.address) || strings.EqualFold(host, r.name)
	})
}

// pin is a public key line. Its comment lists the known_hosts keys that it was accepted over, so that once is enough.
type pin struct {
	key     ssh.PublicKey
	stale   []string // fingerprints
	damaged bool
}

func parsePin(line string) pin {
	key, comment, _, _, err := ssh.ParseAuthorizedKey([]byte(line))
	if err != nil {
		return pin{damaged: line != ""}
	}
	if stale, ok := strings.CutPrefix(comment, "replaces "); ok {
		return pin{key: key, stale: strings.Fields(stale)}
	}
	return pin{key: key}
}

func (p pin) replaces(line knownhosts.KnownKey) bool {
	return slices.Contains(p.stale, ssh.FingerprintSHA256(line.Key))
}

func (p pin) String() string {
	line := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(p.key)))
	if len(p.stale) > 0 {
		line += " replaces " + strings.Join(p.stale, " ")
	}
	return line
}

// hostKeyAlgorithms puts the kinds on record first: a host has several keys, and any other would look like a change.
func hostKeyAlgorithms(known knownHost, pinned ssh.PublicKey) (algorithms []string) {
	var kinds []string
	if len(known.authorities) > 0 {
		kinds = []string{ssh.CertAlgoED25519v01, ssh.CertAlgoECDSA256v01, ssh.CertAlgoECDSA384v01,
			ssh.CertAlgoECDSA521v01, ssh.CertAlgoRSASHA512v01, ssh.CertAlgoRSASHA256v01}
	}
	for _, line := range known.keys {
		kinds = append(kinds, line.Key.Type())
	}
	if pinned != nil {
		kinds = append(kinds, pinned.Type())
	}
	kinds = append(kinds,
		ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521, ssh.KeyAlgoRSA)
	for _, kind := range kinds {
		if slices.Contains(algorithms, kind) {
			continue
		}
		if kind == ssh.KeyAlgoRSA {
			algorithms = append(algorithms, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		}
		algorithms = append(algorithms, kind)
	}
	return algorithms
}
