package encryption

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"encoding/json"
	"os"
	"strings"
	"testing"

	nacl "golang.org/x/crypto/nacl/secretbox"
	"sigs.k8s.io/yaml"

	"rke/internal/tools/rke1test"
)

func custom(text string) (string, error) {
	var block map[string]any
	if err := yaml.Unmarshal([]byte(text), &block); err != nil {
		panic(err)
	}
	return FromCustom(block)
}

func TestCustomConfig(t *testing.T) {
	good := configOf(item("secrets", keyed(aescbc, "key1", 1), plain))
	config := must(custom(good))
	if !Same(config, good) || Same(config, "") || IsManaged(config) ||
		!strings.Contains(config, "kind: "+configKind) {
		t.Errorf("got:\n%s", config)
	}
	for want, text := range map[string]string{
		"no resources":      "{}",
		"unknown field":     strings.Replace(good, "aescbc", "aes", 1),
		"must have":         good + "\nkind: EncryptionConfig",
		"not a key in":      strings.Replace(good, "secret: ", "secret: AAAA", 1),
		"provider is empty": configOf(item("secrets", "{identity: null}")),
		"several":           configOf(item("secrets", "{identity: {}, aescbc: {keys: []}}")),
		"hidden by":         configOf(item("'*.'", plain), item("secrets", plain)),
		"not a resource":    configOf(item("Secrets", plain)),
		"appears twice":     configOf(item("secrets", plugin), item("pods", plugin)),
	} {
		_, err := custom(text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secretOf(1)) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestManagedForm(t *testing.T) {
	if config := must(Generate()); !IsManaged(config) || Same(config, must(Generate())) || IsManaged("") {
		t.Error("a generated config must be managed, and new")
	}
}

func TestRKE1sConfigIsManaged(t *testing.T) {
	rke1test.Clusters(t, func(t *testing.T, c rke1test.Cluster) {
		var state struct {
			CurrentState struct{ EncryptionConfig string }
		}
		err := json.Unmarshal(must(os.ReadFile(c.StatePath())), &state)
		if err != nil || !IsManaged(state.CurrentState.EncryptionConfig) {
			t.Errorf("RKE1's config does not count as managed (%v)", err)
		}
	})
}

func TestCanRead(t *testing.T) {
	const path = "/registry/secrets/default/a"
	secret, value := bytes.Repeat([]byte{1}, 32), []byte("k8s\x00a value...\x02\x02")
	block := must(aes.NewCipher(secret))
	cbc := make([]byte, 32)
	cipher.NewCBCEncrypter(block, cbc[:16]).CryptBlocks(cbc[16:], value)
	for kind, data := range map[string][]byte{
		aescbc:    cbc,
		aesgcm:    must(cipher.NewGCM(block)).Seal(make([]byte, 12), make([]byte, 12), value, []byte(path)),
		secretbox: nacl.Seal(make([]byte, 24), value, new([24]byte), (*[32]byte)(secret)),
	} {
		stored := append([]byte("k8s:enc:"+kind+":v1:a:"), data...)
		right := configOf(item("secrets", keyed(kind, "a", 1)))
		if err := CanRead(right, stored, path); err != nil {
			t.Errorf("%s: %v", kind, err)
		}
		for fill := byte(2); fill != 1; fill++ {
			if CanRead(configOf(item("secrets", keyed(kind, "a", fill))), stored, path) == nil {
				t.Errorf("%s: wrong key %d passed", kind, fill)
			}
		}
		for size := len("k8s:enc:"); size < len(stored); size++ {
			if CanRead(right, stored[:size], path) == nil {
				t.Errorf("%s: the first %d bytes passed", kind, size)
			}
		}
		if err := CanRead("", stored, path); err == nil || !strings.Contains(err.Error(), kind+` key "a"`) {
			t.Errorf("%s with encryption off: %v", kind, err)
		}
	}
	if CanRead("", value, path) != nil || CanRead("", []byte("k8s:enc:kms:v2:vault:x"), path) != nil {
		t.Error("plain and KMS values must pass")
	}
}
