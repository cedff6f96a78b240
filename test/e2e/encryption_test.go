//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"rke/test/harness"
)

const customEncryptionKey = "c2VjcmV0Ym94LWtleS1mb3ItdGhlLWxhYi0wMDAwMDA="

// checkEncryptionChanges needs a cluster.yml that ends inside services.kube-api.
func checkEncryptionChanges(t *testing.T, c *harness.Cluster) {
	base, secret := c.Config.Extra, c.StoreSecret(t, "kept")
	if key := secret.Key(t); key != "" {
		t.Fatalf("encryption is off, but the Secret is stored with %s", key)
	}
	stored := "the-value-of-kept"
	for _, step := range []struct{ setting, key string }{
		{"{enabled: true}", "aescbc:v1:k-"},
		{"{enabled: true, custom_config: {resources: [{resources: [secrets], " +
			"providers: [{secretbox: {keys: [{name: mine, secret: " +
			customEncryptionKey + "}]}}]}]}}", "secretbox:v1:mine"},
		{"{enabled: false}", ""},
	} {
		c.SetExtra(t, base+"    secrets_encryption_config: "+step.setting)
		if strings.Contains(c.RKE(t, "--debug", "up").Output, customEncryptionKey) {
			t.Error("the key is in the log")
		}
		if key := secret.Key(t); !strings.HasPrefix(key, step.key) || (key == "") != (step.key == "") {
			t.Fatalf("the Secret is stored with %q, want %q", key, step.key)
		}
		const count = `grep -c -a -F "$1" ` + settingsPrefix + "/var/lib/etcd/member/snap/db || true"
		if step.key != "" && c.Lab.Host(1).Run(t, "sh", "-c", count, "sh", stored) != "0" {
			t.Errorf("etcd's file still holds %q", stored)
		}
		stored = "k8s:enc:" + step.key
	}
	if _, err := c.Lab.Host(1).Try("test", "-e", settingsPrefix+"/etc/kubernetes/ssl/encryption.yaml"); err == nil {
		t.Error("the keys are still on the host")
	}
}
