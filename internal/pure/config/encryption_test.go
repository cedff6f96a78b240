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
