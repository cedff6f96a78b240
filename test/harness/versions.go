//go:build linux

package harness

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/version"
)

// CheckVersions waits until every kubelet, API server and etcd member says that it runs these versions.
func (c *Cluster) CheckVersions(t testing.TB, kubernetes, etcd string) {
	t.Helper()
	for _, number := range c.Hosts("") {
		c.AwaitKubectl(t, kubernetes, "get", "node", c.Lab.Host(number).Name(),
			"-o=jsonpath={.status.nodeInfo.kubeletVersion}")
	}
	for _, number := range c.Hosts(ControlPlane) {
		Eventually(t, "the API server of "+c.Lab.Host(number).Name(), func() error {
			out, err := c.Via(number).TryKubectl("get", "--raw", "/version")
			if err != nil {
				return err
			}
			var info version.Info
			if json.Unmarshal([]byte(out), &info) != nil || !strings.HasPrefix(info.GitVersion, kubernetes) {
				return fmt.Errorf("it says %s, want %s", out, kubernetes)
			}
			return nil
		})
	}
	for _, number := range c.Hosts(Etcd) {
		Eventually(t, "etcd on "+c.Lab.Host(number).Name(), func() error {
			var replies []struct{ Status struct{ Version string } }
			err := c.Lab.Host(number).etcdJSON(&replies, "endpoint", "status")
			if err == nil && (len(replies) != 1 || !strings.HasPrefix(replies[0].Status.Version, etcd+".")) {
				return fmt.Errorf("it says %+v, want %s", replies, etcd)
			}
			return err
		})
	}
}
