package encryption

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// The kinds of provider.
const (
	identity  = "identity"
	aescbc    = "aescbc"
	aesgcm    = "aesgcm"
	secretbox = "secretbox"
	kmsV1     = "kms v1"
	kmsV2     = "kms v2"
)

// key is one way to store a value.
type key struct {
	kind, name string
	secret     string     // in base64, or a KMS plugin's endpoint
	plugin     *kmsPlugin // KMS only
}

func (k key) is(other key) bool {
	return k.kind == other.kind && k.name == other.name && k.secret == other.secret
}

// keyring is what one resource is stored with. The first key writes, and all of them read.
type keyring []key

func (r keyring) has(k key) bool { return slices.ContainsFunc(r, k.is) }

func (r keyring) hasAll(other keyring) bool {
	return !slices.ContainsFunc(other, func(k key) bool { return !r.has(k) })
}

func (r keyring) equal(other keyring) bool { return slices.EqualFunc(r, other, key.is) }

func (r keyring) with(keys ...key) keyring {
	r = slices.Clone(r)
	for _, k := range keys {
		if !r.has(k) {
			r = append(r, k)
		}
	}
	return r
}

func (r keyring) providers() []provider {
	var providers []provider
	var list *keyList
	for i, k := range r {
		if i == 0 || r[i-1].kind != k.kind || k.plugin != nil {
			list = &keyList{}
			providers = append(providers, k.provider(list))
		}
		list.Keys = append(list.Keys, namedKey{Name: k.name, Secret: k.secret})
	}
	return providers
}

func (k key) provider(list *keyList) provider {
	switch k.kind {
	case aescbc:
		return provider{AESCBC: list}
	case aesgcm:
		return provider{AESGCM: list}
	case secretbox:
		return provider{Secretbox: list}
	case identity:
		return provider{Identity: &struct{}{}}
	}
	return provider{KMS: k.plugin}
}

func (p provider) keyring() (keyring, error) {
	if p == (provider{}) {
		return nil, errors.New("a provider is empty: give one of aescbc, aesgcm, secretbox, kms and `identity: {}`")
	}
	switch p {
	case provider{AESCBC: p.AESCBC}:
		return p.AESCBC.keyring(aescbc, 16, 24, 32)
	case provider{AESGCM: p.AESGCM}:
		return p.AESGCM.keyring(aesgcm, 16, 24, 32)
	case provider{Secretbox: p.Secretbox}:
		return p.Secretbox.keyring(secretbox, 32)
	case provider{KMS: p.KMS}:
		return p.KMS.keyring()
	case provider{Identity: p.Identity}:
		return keyring{{kind: identity}}, nil
	}
	return nil, errors.New("one item of providers names several providers: give each its own item")
}

func (l keyList) keyring(kind string, sizes ...int) (keyring, error) {
	if len(l.Keys) == 0 {
		return nil, fmt.Errorf("%s has no keys", kind)
	}
	var ring keyring
	for _, k := range l.Keys {
		if k.Name == "" {
			return nil, fmt.Errorf("a key of %s has no name", kind)
		}
		secret, err := base64.StdEncoding.DecodeString(k.Secret)
		if err != nil || !slices.Contains(sizes, len(secret)) {
			return nil, fmt.Errorf("the secret of %s key %q is not a key in base64: "+
				"`head -c 32 /dev/urandom | base64` makes one", kind, k.Name)
		}
		ring = append(ring, key{kind: kind, name: k.Name, secret: base64.StdEncoding.EncodeToString(secret)})
	}
	return ring, nil
}

func (p *kmsPlugin) keyring() (keyring, error) {
	if p.Name == "" || !strings.HasPrefix(p.Endpoint, "unix://") {
		return nil, errors.New("a kms provider needs a name and a unix:// endpoint")
	}
	if timeout, err := time.ParseDuration(p.Timeout); p.Timeout != "" && (err != nil || timeout <= 0) {
		return nil, fmt.Errorf("the timeout of kms provider %q must be a duration such as 3s", p.Name)
	}
	k := key{kind: kmsV1, name: p.Name, secret: p.Endpoint, plugin: p}
	switch p.APIVersion {
	case "", "v1":
	case "v2":
		k.kind = kmsV2
	default:
		return nil, fmt.Errorf("the apiVersion of kms provider %q must be v1 or v2", p.Name)
	}
	return keyring{k}, nil
}
