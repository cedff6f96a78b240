package services

import (
	"testing"

	"rke/internal/pure/machine"
)

func TestDualStackNodeHasBothAddresses(t *testing.T) {
	const dual = `services: {kube-controller: {cluster_cidr: "10.42.0.0/16,fd00:42::/56"}}` + "\n"
	for settings, want := range map[string]string{
		"":   "192.0.2.3",
		dual: "192.0.2.3,2001:db8::3",
		dual + "cloud_provider: {name: external}": "192.0.2.3",
	} {
		in := inputFor(resolved(t, threeRoles+settings), workerOnly)
		in.System.Addresses = []machine.Address{
			address("eth0", "192.0.2.3/24"), address("eth0", "2001:db8::100/128"), address("eth0", "2001:db8::3/64"),
			address("eth0", "fe80::3/64"), address("cni0", "fd00:42::1/64"),
		}
		got, _ := Flag(components(t, in)[machine.Kubelet].Container, "node-ip")
		expect(t, "node-ip with "+settings, got, want)
	}
}
