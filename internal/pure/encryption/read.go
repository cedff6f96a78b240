package encryption

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"encoding/json"
	"fmt"

	nacl "golang.org/x/crypto/nacl/secretbox"
)

// CanRead reports why config cannot decrypt a value stored in etcd under etcdKey.
// Plain values pass, and so do those of a KMS plugin, which alone could tell.
func CanRead(config string, storedValue []byte, etcdKey string) error {
	envelope, encrypted := bytes.CutPrefix(storedValue, []byte("k8s:enc:"))
	if !encrypted || bytes.HasPrefix(envelope, []byte("kms:")) {
		return nil
	}
	r, err := parse(config)
	if err != nil {
		return fmt.Errorf("the encryption config: %w", err)
	}
	problem := "which the encryption config does not have"
	for _, ring := range r {
		for _, k := range ring {
			data, ok := bytes.CutPrefix(envelope, []byte(k.kind+":v1:"+k.name+":"))
			if !ok {
				continue
			}
			if k.decrypts(data, etcdKey) {
				return nil
			}
			problem = "and the encryption config's key of that name does not decrypt it"
		}
	}
	parts := bytes.SplitN(envelope, []byte(":"), 4)
	if len(parts) < 4 {
		return fmt.Errorf("%s is encrypted in an unknown format", etcdKey)
	}
	return fmt.Errorf("%s is encrypted with the %.20s key %.100q, %s", etcdKey, parts[0], parts[2], problem)
}

func (k key) decrypts(data []byte, etcdKey string) bool {
	secret, err := base64.StdEncoding.DecodeString(k.secret)
	if err != nil {
		return false
	}
	if k.kind == secretbox {
		const nonceSize = 24
		if len(data) < nonceSize {
			return false
		}
		_, ok := nacl.Open(nil, data[nonceSize:], (*[nonceSize]byte)(data), (*[32]byte)(secret))
		return ok
	}
	block, err := aes.NewCipher(secret)
	if err != nil {
		return false
	}
	if k.kind == aescbc {
		return decryptsCBC(block, data)
	}
	gcm, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return false
	}
	_, err = gcm.Open(nil, nil, data, []byte(etcdKey))
	return err == nil
}

// decryptsCBC also looks at the result, because a wrong key gives valid padding once in 256 times.
func decryptsCBC(block cipher.Block, data []byte) bool {
	if len(data) < 2*aes.BlockSize || len(data)%aes.BlockSize != 0 {
		return false
	}
	plain := make([]byte, len(data)-aes.BlockSize)
	cipher.NewCBCDecrypter(block, data[:aes.BlockSize]).CryptBlocks(plain, data[aes.BlockSize:])
	padding := plain[len(plain)-1]
	plain, padded := bytes.CutSuffix(plain, bytes.Repeat([]byte{padding}, int(padding)))
	if !padded || padding == 0 || padding > aes.BlockSize {
		return false
	}
	const protobufMark, cborMark = "k8s\x00", "\xd9\xd9\xf7"
	return bytes.HasPrefix(plain, []byte(protobufMark)) || bytes.HasPrefix(plain, []byte(cborMark)) || json.Valid(plain)
}

// Unreadable says how a config writes values that another cannot read, such as `with the aescbc key "k-1"`.
// It returns "" if the reader has every key that the writer writes with, or if either is not a config.
func Unreadable(writer, reader string) string {
	if writer == reader {
		return ""
	}
	written, errWriter := parse(writer)
	read, errReader := parse(reader)
	if errWriter != nil || errReader != nil {
		return ""
	}
	for _, pattern := range patternsOfBoth(written, read) {
		switch k := written.keys(pattern)[0]; {
		case read.keys(pattern).has(k):
		case k.kind == identity:
			return "in clear"
		default:
			return fmt.Sprintf("with the %s key %q", k.kind, k.name)
		}
	}
	return ""
}
