package hosts

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"rke/internal/pure/config"
)

func TestHostKeys(t *testing.T) {
	key, other, authority := newKey(), newKey(), newKey()
	second := keyOf(must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)))
	certified := must(ssh.NewCertSigner(authority.certify(key, ssh.HostCert, "127.0.0.1"), key))
	s := (&server{hostKeys: []ssh.Signer{key, second, certified}}).start(t)
	name := knownhosts.Normalize(s.endpoint())
	for title, c := range map[string]struct {
		known, pinned, checking, accept string
		want                            Cause
		learnt                          string
	}{
		"first use":               {learnt: key.line()},
		"pinned":                  {pinned: key.line(), checking: "strict", learnt: key.line()},
		"pinned, of a later kind": {pinned: second.line(), learnt: second.line()},
		"known, of a later kind": {
			known: "junk\n" + knownhosts.HashHostname(name) + " " + second.line(), learnt: second.line(),
		},
		"known_hosts beats the pin": {known: name + " " + key.line(), pinned: other.line(), learnt: key.line()},
		"changed from known_hosts":  {known: name + " " + other.line(), pinned: key.line(), want: HostKeyChanged},
		"changed from the pin":      {pinned: other.line(), accept: "node2", want: HostKeyChanged},
		"damaged pin":               {pinned: "junk", want: HostKeyChanged},
		"accepted by name":          {pinned: other.line(), accept: "node1", learnt: key.line()},
		"strict":                    {checking: "strict", want: HostKeyUnknown},
		"strict, with an authority": {
			known: "@cert-authority " + name + " " + authority.line(), checking: "strict", learnt: key.line(),
		},
		"strict, a wrong authority": {
			known: "@cert-authority " + name + " " + other.line(), checking: "strict", want: HostKeyUnknown,
		},
		"revoked, even if accepted": {known: "@revoked * " + key.line(), accept: "node1", want: HostKeyChanged},
		"off":                       {pinned: other.line(), checking: "off"},
	} {
		t.Run(title, func(t *testing.T) {
			newHome(t, map[string]string{"known_hosts": c.known})
			d := newDialer(t, Options{
				HostKeyChecking: c.checking, Pinned: map[string]string{s.listen: c.pinned},
				AcceptHostKeys: []string{c.accept},
			})
			expect(t, reach(t, d, s.node()), c.want)
			if got := d.HostKeys()[s.listen]; got != c.learnt {
				t.Errorf("learnt %q, want %q", got, c.learnt)
			}
		})
	}
}

func TestAcceptingOnceOutlivesAStaleKnownHosts(t *testing.T) {
	s := (&server{}).start(t)
	newHome(t, map[string]string{"known_hosts": knownhosts.Line([]string{s.endpoint()}, newKey().PublicKey())})
	expect(t, reach(t, newDialer(t, Options{}), s.node()), HostKeyChanged,
		"known_hosts:1", "--accept-host-key 127.0.0.1")
	d := newDialer(t, Options{AcceptHostKeys: []string{"127.0.0.1"}})
	for range 3 {
		expect(t, reach(t, d, s.node()), "")
		d = newDialer(t, Options{Pinned: d.HostKeys()})
	}
}

func TestMachinesBehindOneAddressHaveTheirOwnKeys(t *testing.T) {
	first, second := (&server{}).start(t), (&server{hostKeys: []ssh.Signer{newKey()}}).start(t)
	newHome(t, nil)
	d := newDialer(t, Options{})
	for range 2 {
		for _, n := range config.Identify([]config.Node{first.node(), second.node()}, nil) {
			expect(t, reach(t, d, n), "")
		}
		if keys := d.HostKeys(); len(keys) != 2 || keys[first.endpoint()] == keys[second.endpoint()] {
			t.Errorf("pinned %v", keys)
		}
		d = newDialer(t, Options{Pinned: d.HostKeys(), HostKeyChecking: "strict"})
	}
}

func TestSSHConfigKeepsANewKeyFromBeingPinned(t *testing.T) {
	key := newKey()
	s := (&server{hostKeys: []ssh.Signer{key}}).start(t)
	const strict, command = "StrictHostKeyChecking yes", "ProxyCommand connect %h"
	for title, c := range map[string]struct {
		config, checking, pinned, accept string
		want                             Cause
	}{
		"strict":                   {config: strict, want: HostKeyUnknown},
		"strict, for another host": {config: "Host other\n" + strict},
		"strict, perhaps":          {config: "Match exec x\n" + strict, want: HostKeyUnknown},
		"strict, too late":         {config: "StrictHostKeyChecking accept-new\nHost *\n" + strict},
		"cluster.yml wins":         {config: strict, checking: "accept-new"},
		"no loosens nothing":       {config: "StrictHostKeyChecking no", pinned: newKey().line(), want: HostKeyChanged},
		"a proxy":                  {config: command, checking: "accept-new", want: HostKeyUnknown},
		"a proxy, perhaps":         {config: "Match exec x\nProxyJump gate", want: HostKeyUnknown},
		"no proxy":                 {config: "ProxyCommand none\nHost *\n" + command},
		"a proxy and a pin":        {config: command, pinned: key.line()},
		"a proxy and consent":      {config: command, accept: "node1"},
	} {
		t.Run(title, func(t *testing.T) {
			newHome(t, map[string]string{"config": c.config})
			d := newDialer(t, Options{
				HostKeyChecking: c.checking, Pinned: map[string]string{s.listen: c.pinned},
				AcceptHostKeys: []string{c.accept},
			})
			expect(t, reach(t, d, s.node()), c.want)
			if pinned := len(d.HostKeys()) > 0; pinned != (c.want == "") {
				t.Errorf("learnt %v", d.HostKeys())
			}
		})
	}
}
