package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"hash/maphash"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"rke/internal/pure/config"
	"rke/internal/pure/encryption"
	"rke/internal/pure/record"
	"rke/pki"
)

// ErrNoCA means that a snapshot has nothing to compare keys with: no API server ever wrote to it,
// or one did under another prefix.
var ErrNoCA = errors.New("the snapshot holds no Kubernetes CA")

var errUnreadable = errors.New("the encryption config cannot read")

const (
	encryptedPrefix = "k8s:enc:"
	samplesPerKey   = 3
)

// Fits proves that a cluster with this record and this cluster.yml could use the data. Secrets pass unread
// if the file gives the API servers an encryption config of the operator's own, which no record holds.
func (s *Snapshot) Fits(r record.Record, file *config.Cluster) error {
	api := file.Services.KubeAPI
	err := s.CheckKeys(r.Keys, r.Encryption.Config, api.Flag("etcd-prefix"))
	if errors.Is(err, errUnreadable) && r.Encryption.Config == "" && api.Flag("encryption-provider-config") != "" {
		return nil
	}
	return err
}

// CheckKeys proves that a cluster with these keys and this encryption config could use the data.
// An empty etcdPrefix means /registry.
func (s *Snapshot) CheckKeys(keys pki.Bundle, encryptionConfig, etcdPrefix string) error {
	root := keyRoot(etcdPrefix)
	caKeys := []string{
		path.Join(root, "configmaps/kube-system/kube-root-ca.crt"),
		path.Join(root, "configmaps/kube-system/extension-apiserver-authentication"),
	}
	var (
		caValues   [][]byte
		unreadable error
		sampled    = map[string]int{}
	)
	err := walkCurrent(s.DB, root, func(r keyValue) {
		if slices.Contains(caKeys, string(r.key)) {
			caValues = append(caValues, r.value)
		}
		kind, encrypted := sampleKind(r, root)
		if !encrypted || unreadable != nil || sampled[kind] == samplesPerKey {
			return
		}
		sampled[kind]++
		if err := encryption.CanRead(encryptionConfig, r.value, string(r.key)); err != nil {
			unreadable = fmt.Errorf("%w %q in the snapshot: %w", errUnreadable, r.key, err)
		}
	})
	if err != nil {
		return err
	}
	if len(caValues) == 0 {
		return cmp.Or(unreadable, fmt.Errorf("%w under %s", ErrNoCA, root))
	}
	if !slices.ContainsFunc(caValues, func(value []byte) bool { return fitsCA(keys, value) }) {
		return errors.New("the snapshot was written under another CA than the state file's")
	}
	return unreadable
}

func keyRoot(etcdPrefix string) string { return path.Join("/", cmp.Or(etcdPrefix, "/registry")) }

// walkCurrent visits the present value of each key under a prefix. Older revisions may be
// encrypted with a key that has rightly been retired.
func walkCurrent(db, prefix string, visit func(keyValue)) error {
	seed, seen := maphash.MakeSeed(), map[uint64]struct{}{}
	return walk(context.Background(), db, func(r keyValue) {
		if !bytes.HasPrefix(r.key, []byte(prefix)) {
			return
		}
		id := maphash.Bytes(seed, r.key)
		if _, superseded := seen[id]; superseded {
			return
		}
		seen[id] = struct{}{}
		if !r.deleted {
			visit(r)
		}
	})
}

// sampleKind names a record's resource and key, from "k8s:enc:<provider>:<version>:<key name>:".
func sampleKind(r keyValue, root string) (kind string, encrypted bool) {
	if !bytes.HasPrefix(r.value, []byte(encryptedPrefix)) {
		return "", false
	}
	resource, _, _ := bytes.Cut(bytes.TrimPrefix(r.key[len(root):], []byte("/")), []byte("/"))
	fields := bytes.SplitN(r.value, []byte(":"), 6)
	return string(resource) + " " + string(bytes.Join(fields[:len(fields)-1], []byte(":"))), true
}

// fitsCA looks for a trusted certificate in a stored ConfigMap. If ConfigMaps are encrypted,
// that they decrypt is the only evidence there is.
func fitsCA(keys pki.Bundle, value []byte) bool {
	if bytes.HasPrefix(value, []byte(encryptedPrefix)) {
		return true
	}
	var configMap corev1.ConfigMap
	if decode(value, &configMap) != nil {
		return false
	}
	for _, text := range configMap.Data {
		for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
			if keys.Trusts(string(pem.EncodeToMemory(block))) {
				return true
			}
		}
	}
	return false
}
