//go:build linux

package harness

import (
	"encoding/json"
	"testing"

	kubelet "k8s.io/kubelet/config/v1beta1"
)

// KubeletConfig is what a host's kubelet says that it runs with.
func (k Kube) KubeletConfig(t testing.TB, host int) kubelet.KubeletConfiguration {
	t.Helper()
	var answer struct{ KubeletConfig kubelet.KubeletConfiguration }
	Eventually(t, "the kubelet's settings", func() error {
		out, err := k.TryKubectl("get", "--raw", "/api/v1/nodes/"+k.lab.Host(host).Name()+"/proxy/configz")
		if err != nil {
			return err
		}
		return json.Unmarshal([]byte(out), &answer)
	})
	return answer.KubeletConfig
}
