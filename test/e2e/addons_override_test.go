//go:build linux && e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
)

func (c *addonsCluster) checkOverride(t *testing.T) {
	ours, dns := c.Corefile(t), c.dns
	edited := strings.Replace(ours, "cache 30", "cache 45", 1)
	c.EditCorefile(t, edited)
	c.dns += ", hosts: {held.test: 192.0.2.9}"
	c.set(t, "")
	for _, command := range []string{"up", "plan"} {
		c.Try(t, command).MustFail(t, "has not reached ConfigMap kube-system/coredns", "--overwrite-addons")
	}
	expectText(t, "the Corefile", c.Corefile(t), edited)

	own := strings.Replace(ours, "cache 30", "cache 50", 1)
	manifest := fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: coredns}, data: {Corefile: %q}}", own)
	c.dns = dns
	c.set(t, fmt.Sprintf("addons: %q\n", manifest))
	for _, flags := range [][]string{nil, {"--overwrite-addons", "--prune"}} {
		if said := c.Up(t, flags...).Output; strings.Contains(said, "by hand") {
			t.Errorf("the Corefile in addons is called a hand edit:\n%s", said)
		}
		expectText(t, "the Corefile", c.Corefile(t), own)
	}

	c.set(t, "")
	c.Up(t)
	expectText(t, "the Corefile", c.Corefile(t), ours)
}
