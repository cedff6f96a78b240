//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"rke/test/harness"
)

// checkIntent needs one host whose Secrets are encrypted, and leaves it with file("").
func checkIntent(t *testing.T, c *harness.Cluster, file func(services string) harness.Config) {
	const running = "scheduler: {extra_args: {v: 3}}"
	refused := func(t *testing.T, flag string, says ...string) {
		t.Helper()
		c.CheckUntouched(t, []int{1}, func() {
			c.Try(t, strings.Fields("plan "+flag)...).MustFail(t, says...)
			c.Try(t, strings.Fields("up "+flag)...).MustFail(t, says...)
		})
	}

	c.WriteConfig(t, file(running))
	c.RKE(t, "plan").Says(t, "Summary:", "Restarted: kube-scheduler on node1", "Nothing is drained or erased")
	c.WriteFile(t, "plan.json", c.RKE(t, "plan", "--output", "json").Stdout)
	c.RKE(t, "up", "--strict", "--plan", "plan.json").Says(t, "[summary] Restarted: kube-scheduler on node1")

	t.Run("a plan does not cover a later edit", func(t *testing.T) {
		c.WriteConfig(t, file(running+", kube-api: {secrets_encryption_config: {enabled: false}}"))
		c.CheckUntouched(t, []int{1}, func() {
			c.Try(t, "up", "--plan", "plan.json").
				MustFail(t, "plan.json does not name", "Decrypted: secrets", "Nothing was changed")
		})
	})

	t.Run("services is mistyped", func(t *testing.T) {
		mistyped := file(running)
		mistyped.Extra = strings.Replace(mistyped.Extra, "services:", "servics:", 1)
		c.WriteConfig(t, mistyped)
		refused(t, "", "servics", "services.scheduler.extra_args.v")
	})

	t.Run("a stray key stops only --strict", func(t *testing.T) {
		stray := file(running)
		stray.Extra += "\nowner: me\n"
		c.WriteConfig(t, stray)
		refused(t, "--strict", "owner", "1 warning")
		c.Up(t).Says(t, "unknown key")
	})

	c.WriteConfig(t, file(""))
	c.Up(t)
}

// checkUpdateOnlyKeepsTheCore needs three hosts with all roles, and changes nothing.
func checkUpdateOnlyKeepsTheCore(t *testing.T, c *harness.Cluster) {
	whole := c.Config
	defer c.WriteConfig(t, whole)
	short := whole
	short.Nodes = harness.Nodes(harness.AllRoles, 1, 2)
	c.WriteConfig(t, short)
	c.CheckUntouched(t, []int{1, 2, 3}, func() {
		c.Try(t, "plan", "--update-only").MustFail(t, "leaves out node3")
		c.Try(t, "up", "--update-only").MustFail(t, "leaves out node3", "Nothing was changed")
	})
}
