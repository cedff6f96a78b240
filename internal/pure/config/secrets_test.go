package config

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
)

const withSecrets = `nodes:
  - {address: a, user: u, role: [etcd, controlplane, worker], ssh_key: {from_file: key}}
private_registries: [{url: r.test, user: u, password: {from_file: password}}]
services:
  etcd:
    backup_config:
      s3backupconfig: {endpoint: e, bucket_name: b, access_key: a, secret_key: {from_env: RKE_TEST_SECRET}}
  kubelet: {extra_env: [PROXY: {from_env: RKE_TEST_SECRET}]}
  kube-api: {secrets_encryption_config: {enabled: false, custom_config: {keys: [secret: {from_env: RKE_TEST_SECRET}]}}}
cloud_provider: {name: external, azureCloudProvider: {aadClientSecret: hunter2}}
authentication: {webhook: {config_file: "clusters: [name: hunter2]"}}
addons: hunter2
addons_include: ["https://u:hunter2@example.com/a.yaml?token=hunter2"]
`

func TestSecretsComeFromElsewhereAndAreRedacted(t *testing.T) {
	t.Chdir(t.TempDir())
	c := clean(t, withSecrets)
	err := c.ReadSecrets()
	for _, want := range []string{"line 2: nodes[0].ssh_key: open key", `"RKE_TEST_SECRET" is empty or not set`} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}

	t.Setenv("RKE_TEST_SECRET", "hunter2")
	for name, content := range map[string]string{"key": "hunter2\nend\n", "password": "\uFEFF hunter2 \r\n"} {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if err := c.ReadSecrets(); err != nil {
		t.Fatal(err)
	}
	redacted, err := json.Marshal(c.Redacted())
	if err != nil || strings.Contains(string(redacted), "hunter2") ||
		!strings.Contains(string(redacted), `"https://example.com/a.yaml"`) {
		t.Errorf("redacted to %s, %v", redacted, err)
	}
	same(t, c.Nodes[0].SSHKey, "hunter2\nend\n")
	same(t, c.PrivateRegistries[0].Password, " hunter2 ")
	same(t, c.S3().SecretKey, "hunter2")
	same(t, c.Services.Kubelet.ExtraEnv, []string{"PROXY=hunter2"})
	same(t, c.Services.KubeAPI.SecretsEncryptionConfig.CustomConfig, map[string]any{
		"keys": []any{map[string]any{"secret": "hunter2"}},
	})
}

func TestASecretFileIsReadExactlyOrRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	largest := strings.Repeat("x", MaxFileSize)
	for _, test := range []struct{ content, want, refusal string }{
		{content: "caf\xe9\xff", want: "caf\xe9\xff"},
		{content: "\uFEFFcaf\xe9", want: "caf\xe9"},
		{content: "\xff\xfep\x00w\x00", want: "pw"},
		{content: "x", want: "x"},
		{content: largest, want: largest},
		{content: largest + "x", refusal: `the file "secret" is larger than the limit`},
		{content: "p\x00w\x00", refusal: `the file "secret" is UTF-16 without a byte order mark`},
	} {
		if err := os.WriteFile("secret", []byte(test.content), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := readSecret(fromFile, "secret")
		if got != test.want || err != nil && !strings.Contains(err.Error(), test.refusal) {
			t.Errorf("%.20q gives %.20q, %v", test.content, got, err)
		}
	}
}
