package rke1test

import (
	"archive/zip"
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/encoding/protowire"
)

func snapshot(s secrets, state []byte) []byte {
	stored := func(content []byte) []byte { return field([]byte("k8s\x00"), 2, content) } // as protobuf
	configMap := field(nil, 2, field(field(nil, 1, []byte("ca.crt")), 2, s.pairs["kube-ca"].certPEM()))
	db := database(map[string][]byte{
		"/registry/configmaps/kube-system/kube-root-ca.crt": stored(configMap),
		"/registry/secrets/shop/login":                      s.encrypt(stored([]byte("sesame"))),
	})
	sum := sha256.Sum256(db)
	var zipped bytes.Buffer
	archive := zip.NewWriter(&zipped)
	// RKE1's entries have absolute names.
	must(must(archive.Create("/backup/fixture")).Write(append(db, sum[:]...)))
	must(must(archive.Create("/etc/kubernetes/fixture.rkestate")).Write(state))
	check(archive.Close())
	return zipped.Bytes()
}

// database files values as etcd 3.5 does.
func database(values map[string][]byte) []byte {
	dir := must(os.MkdirTemp("", "rke1test"))
	defer func() { check(os.RemoveAll(dir)) }()
	db := must(bbolt.Open(filepath.Join(dir, "db"), 0o600, &bbolt.Options{NoSync: true}))
	defer func() { check(db.Close()) }()
	check(db.Update(func(tx *bbolt.Tx) error {
		must(tx.CreateBucket([]byte("meta")))
		keys, revision := must(tx.CreateBucket([]byte("key"))), uint64(500)
		for key, value := range values {
			revision++
			id := slices.Concat(binary.BigEndian.AppendUint64(nil, revision), []byte("_"), make([]byte, 8))
			record := protowire.AppendTag(field(nil, 1, []byte(key)), 3, protowire.VarintType)
			check(keys.Put(id, field(protowire.AppendVarint(record, revision), 5, value)))
		}
		return must(tx.CreateBucket([]byte("cluster"))).Put([]byte("clusterVersion"), []byte("3.5.0"))
	}))
	var content bytes.Buffer
	check(db.View(func(tx *bbolt.Tx) error { _, err := tx.WriteTo(&content); return err }))
	return content.Bytes()
}

func field(message []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, number, protowire.BytesType), value)
}

// encrypt does what the API server's aescbc provider does.
func (s secrets) encrypt(value []byte) []byte {
	padding := aes.BlockSize - len(value)%aes.BlockSize
	data, iv := append(value, bytes.Repeat([]byte{byte(padding)}, padding)...), []byte(rand.Text()[:aes.BlockSize])
	cipher.NewCBCEncrypter(must(aes.NewCipher(s.aesKey)), iv).CryptBlocks(data, data)
	return slices.Concat([]byte("k8s:enc:aescbc:v1:"+aesKeyName+":"), iv, data)
}
