package config

import (
	"slices"
	"testing"
)

func TestSecretsAreListed(t *testing.T) {
	c, report := Parse([]byte(`
nodes: [{address: 127.0.0.1, user: me, role: [controlplane, etcd, worker], ssh_key: inline-key}]
private_registries: [{url: registry.test, user: admin, password: registry-password}]
cloud_provider: {name: external, openstackCloudProvider: {global: {region: europe, password: cloud-password}}}
addons: "stringData:\n  token: addon-token"
services:
  etcd:
    backup_config:
      s3backupconfig: {endpoint: s3.test, bucket_name: bucket, access_key: s3-access, secret_key: s3-secret}
  kube-api:
    extra_env: [DEBUG=true, PIN_TOKEN=1234, SETTING=long-setting]
    extra_args: {oidc-client-secret: oidc-secret, v: "2"}
system_images: {kube_apiserver: registry.test/own-apiserver:1}
`))
	if err := report.Err("the file"); err != nil {
		t.Fatal(err)
	}
	same(t, slices.Sorted(slices.Values(c.Secrets())), []string{
		"1234", "addon-token", "cloud-password", "inline-key", "long-setting", "oidc-secret", "registry-password",
		"s3-access", "s3-secret", c.Addons,
	})
}
