package config

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"
)

func TestPastedKeyIsRefusedUnseen(t *testing.T) {
	der, err := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	if err != nil {
		t.Fatal(err)
	}
	body := base64.StdEncoding.EncodeToString(der)
	pem := "-----BEGIN PRIVATE KEY-----\n" + body + "\n-----END PRIVATE KEY-----\n"
	encoded := base64.StdEncoding.EncodeToString([]byte(pem))
	for _, key := range []string{pem, strings.ReplaceAll(pem, "\n", " "), body, encoded} {
		for _, setting := range []string{
			"ssh_key_path: %s", "ssh_cert_path: %s", "prefix_path: %s", "addons_include: [%s]",
			"bastion_host: {address: gate, user: u, ssh_key_path: %s}", "addons: {from_file: %s}",
			"services: {kube-api: {extra_args: {tls-private-key-file: %s}}}", "addon_job_timeout: %s",
			"services: {kube-api: {admission_configuration: {plugins: [{name: a, path: %s}]}}}",
		} {
			c, report := Parse([]byte(oneNode + fmt.Sprintf(setting, strconv.Quote(key))))
			kept, _ := json.Marshal([]any{c, report})
			shown := strings.Contains(string(kept), body[:20]) || strings.Contains(string(kept), encoded[:20])
			if shown || !strings.Contains(fmt.Sprint(report.Errors), "private key") {
				t.Errorf("%s: got %s", setting, kept)
			}
		}
	}
	c := clean(t, oneNode+"ssh_key_path: /home/operator/keys/production/first\n"+
		"bastion_host: {address: gate, user: u, ssh_key: "+strconv.Quote(pem)+"}")
	same(t, c.WithoutStrayKeys().BastionHost.SSHKey, pem)
}
