//go:build e2e

package e2e

import (
	"os"
	"strings"
	"testing"

	"rke/test/harness"
)

func TestEditsThatWouldLoseData(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 1)
	host, nodes := lab.Host(1), harness.Nodes(harness.AllRoles, 1)
	file := func(services string) harness.Config {
		return harness.Config{Nodes: nodes, Version: "v1.34.3", Extra: harness.NoPods + "services: {" + services + "}"}
	}
	c := lab.Cluster(t, file("kube-api: {secrets_encryption_config: {enabled: true}}"))
	c.Up(t)
	secret := c.StoreSecret(t, "kept")
	firstKey := secret.Key(t)
	refused := func(t *testing.T, says string) {
		t.Helper()
		c.CheckUntouched(t, []int{1}, func() {
			c.Try(t, "plan").MustFail(t, says)
			c.Try(t, "up").MustFail(t, says)
		})
	}

	t.Run("a stray argument removes nothing", func(t *testing.T) {
		c.CheckUntouched(t, []int{1}, func() {
			c.Try(t, "remove", "--force", "node4").MustFail(t, "delete it from cluster.yml")
			c.Try(t, "remove", "--force", "staging.yml").MustFail(t, "--config")
		})
	})

	t.Run("encryption that is left out stays on", func(t *testing.T) {
		before := c.Containers(t)
		c.WriteConfig(t, file(""))
		c.Up(t).Says(t, "Secrets stay encrypted")
		before.CheckChanged(t, c.Containers(t))
		if key := secret.Key(t); key == "" || key != firstKey {
			t.Errorf("the Secret is stored with %q, and was with %q", key, firstKey)
		}
	})

	t.Run("intent", func(t *testing.T) { checkIntent(t, c, file) })

	t.Run("the state file lies in a vault", func(t *testing.T) {
		state, vault := c.Path("cluster.rkestate"), c.Path("vault")
		for _, err := range []error{
			os.Mkdir(vault+".locked", 0o700), os.Rename(state, vault+".locked/state"), os.Symlink("vault/state", state),
		} {
			harness.NoError(t, err)
		}
		refused(t, "is a link to vault/state")
		c.CheckUntouched(t, []int{1}, func() { c.Try(t, "util", "get-state-file").MustFail(t, "is a link to") })
		harness.NoError(t, os.Rename(vault+".locked", vault))
		c.RKE(t, "encrypt", "rotate-key")
		key := secret.Key(t)
		if key == "" || key == firstKey {
			t.Fatalf("after a rotation the Secret is stored with %q", key)
		}
		if !strings.Contains(c.ReadFile(t, "vault/state"), key[strings.LastIndex(key, ":")+1:]) {
			t.Error("the new key is not in the vault")
		}
	})

	t.Run("etcd-prefix cannot change", func(t *testing.T) {
		c.WriteConfig(t, file("kube-api: {extra_args: {etcd-prefix: /other}}"))
		refused(t, "would come up empty")
	})

	t.Run("data-dir is moved and moved back", func(t *testing.T) {
		c.WriteConfig(t, file("etcd: {extra_args: {data-dir: /var/lib/rancher/etcd/new}}"))
		host.Shell(t, "docker stop etcd; cd /var/lib/etcd; mkdir -m 700 new; cp -a member new/")
		refused(t, "older copy")
		host.Shell(t, "mv /var/lib/etcd/member /var/lib/etcd/old")
		c.Up(t)
		later := c.StoreSecret(t, "later")

		host.Shell(t, "mv /var/lib/etcd/old /var/lib/etcd/member")
		c.WriteConfig(t, file(""))
		refused(t, "etcd's data is in /var/lib/etcd/new")
		host.Shell(t, "docker stop etcd")
		c.Try(t, "etcd", "recover", "--force").MustFail(t, "etcd's data is in /var/lib/etcd/new")
		host.Shell(t, "cd /var/lib/etcd; rm -r member; mv new/member .")
		c.Up(t)
		if later.Key(t) == "" {
			t.Error("the later Secret is stored in clear")
		}
	})
}
