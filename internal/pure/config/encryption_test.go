package config

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestOnlyFalseSwitchesEncryptionOff(t *testing.T) {
	for block, off := range map[string]bool{
		"null": false, "{}": false, "{enabled: null}": false, `{enabled: ""}`: false, "{enabeld: false}": false,
		"{disabled: true}": false, `{"-": true}`: false, "{enabled: false}": true, `{enabled: "no"}`: true,
	} {
		c, _ := Parse([]byte("services: {kube-api: {secrets_encryption_config: " + block + "}}"))
		if got := c.Services.KubeAPI.SecretsEncryptionConfig; got.Disabled != off || got.LeftOut() == off {
			t.Errorf("%s: got %+v", block, got)
		}
		stored, err := json.Marshal(c.Redacted())
		if err != nil || strings.Contains(string(stored), "secretsEncryption") {
			t.Errorf("%s: the state file would have %s (%v)", block, stored, err)
		}
	}
}

func TestOnlyFalseSwitchesTheAuditLogOff(t *testing.T) {
	for block, on := range map[string]bool{
		"{configuration: {max_age: 3}}": true, "{enabeld: true}": true, "{enabled: null}": true,
		"{enabled: false, configuration: {max_age: 3}}": false,
	} {
		c, _ := Parse([]byte("services: {kube-api: {audit_log: " + block + "}}"))
		if c.Services.KubeAPI.AuditLog.Enabled != on {
			t.Errorf("%s: want on to be %t", block, on)
		}
	}
}

func TestImpliedEncryptionIsCheckedOnlyForANewCluster(t *testing.T) {
	c, _ := Parse([]byte(oneNode + "services: {kube-api: {secrets_encryption_config: " +
		"{custom_config: {resources: [{resources: [secrets], providers: []}]}}}}"))
	if _, err := c.Resolve(Pinned{}); err == nil || !strings.Contains(err.Error(), "custom_config") {
		t.Errorf("a new cluster: got %v", err)
	}
	if _, err := c.Resolve(Pinned{ClusterCIDR: defaultClusterCIDR}); err != nil {
		t.Errorf("a running cluster: %v", err)
	}
}
