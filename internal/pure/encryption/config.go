// Package encryption makes EncryptionConfiguration files and orders the changes between them.
// A config is YAML text, and "" means that encryption is off. No error holds a key.
package encryption

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

const (
	apiVersion = "apiserver.config.k8s.io/v1"
	configKind = "EncryptionConfiguration"

	managedKeyPrefix = "k-"
)

type document struct {
	APIVersion string  `json:"apiVersion"`
	Kind       string  `json:"kind"`
	Resources  []entry `json:"resources"`
}

type entry struct {
	Resources []string   `json:"resources"`
	Providers []provider `json:"providers"`
}

type provider struct {
	AESCBC    *keyList   `json:"aescbc,omitempty"`
	AESGCM    *keyList   `json:"aesgcm,omitempty"`
	Secretbox *keyList   `json:"secretbox,omitempty"`
	KMS       *kmsPlugin `json:"kms,omitempty"`
	Identity  *struct{}  `json:"identity,omitempty"`
}

type keyList struct {
	Keys []namedKey `json:"keys"`
}

type namedKey struct {
	Name   string `json:"name"`
	Secret string `json:"secret"`
}

type kmsPlugin struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Name       string `json:"name"`
	Endpoint   string `json:"endpoint"`
	CacheSize  *int32 `json:"cachesize,omitempty"`
	Timeout    string `json:"timeout,omitempty"`
}

func render(entries []entry) (string, error) {
	text, err := yaml.Marshal(document{APIVersion: apiVersion, Kind: configKind, Resources: entries})
	return string(text), err
}

// Generate returns the config that rke manages, with a new key.
func Generate() (string, error) {
	secret := make([]byte, 32)
	_, _ = rand.Read(secret) // never fails
	name := managedKeyPrefix + strings.ToLower(rand.Text()[:8])
	fresh := key{kind: aescbc, name: name, secret: base64.StdEncoding.EncodeToString(secret)}
	return rules{"secrets": {fresh, {kind: identity}}}.render()
}

// FromCustom checks the custom_config block of cluster.yml and returns it as a config.
func FromCustom(block map[string]any) (string, error) {
	doc, err := decodeCustom(block)
	if err == nil {
		_, err = doc.rules()
	}
	if err != nil {
		return "", fmt.Errorf("secrets_encryption_config.custom_config: %w", err)
	}
	return render(doc.Resources)
}

func decodeCustom(block map[string]any) (document, error) {
	text, err := json.Marshal(block)
	if err != nil {
		return document{}, errors.New("every key in it must be a string")
	}
	doc := document{APIVersion: apiVersion, Kind: configKind}
	if err := yaml.UnmarshalStrict(text, &doc); err != nil {
		return document{}, fmt.Errorf("it is not an %s: %w", configKind, err)
	}
	if doc.APIVersion != apiVersion || doc.Kind != configKind {
		return document{}, fmt.Errorf("it must have apiVersion %s and kind %s", apiVersion, configKind)
	}
	return doc, nil
}

func parse(config string) (rules, error) {
	if config == "" {
		return rules{}, nil
	}
	var doc document
	if yaml.Unmarshal([]byte(config), &doc) != nil {
		// The parser's message may quote a key.
		return nil, errors.New("it is not an " + configKind + " in valid YAML")
	}
	return doc.rules()
}

// Same reports whether two configs differ in nothing but layout.
func Same(a, b string) bool {
	if a == b {
		return true
	}
	first, errA := parse(a)
	second, errB := parse(b)
	return errA == nil && errB == nil && reflect.DeepEqual(first, second)
}

// IsManaged reports whether config has the form that Generate, or RKE1, gives it.
func IsManaged(config string) bool {
	r, err := parse(config)
	keys := r["secrets"]
	if err != nil || len(r) != 1 || len(keys) < 2 || keys[len(keys)-1].kind != identity {
		return false
	}
	return !slices.ContainsFunc(keys[:len(keys)-1], func(k key) bool {
		return k.kind != aescbc || !strings.HasPrefix(k.name, managedKeyPrefix)
	})
}
