package services

import (
	"fmt"
	"strings"
	"testing"

	"rke/internal/pure/machine"
)

func TestCheck(t *testing.T) {
	longest := strings.Repeat("x", maxArgument-len("--node-labels="))
	for _, test := range [][2]string{
		{"etcd: {extra_args: {data-dir: /data}}", "services.etcd.extra_args.data-dir: etcd's data-dir"},
		{"etcd: {extra_args_array: {wal-dir: [/wal]}}", "services.etcd.extra_args_array.wal-dir: etcd's wal-dir"},
		{"etcd: {extra_args: {listen-client-urls: 'https://127.0.0.1:2379'}}", "leaves out https://192.0.2.1:2379"},
		{"etcd: {extra_env: ['ETCD_LISTEN_PEER_URLS=https://0.0.0.0:2390']}", "leaves out https://192.0.2.1:2380"},
		{"containerd: {extra_env: [a.b=c]}", "services.containerd.extra_env: each entry"},
		{"containerd: {extra_env: [A=" + longest + longest + "]}", "services.containerd: A is"},
		{"kubelet: {extra_args: {node-labels: x" + longest + "}}", "services.kubelet: --node-labels is 131072 bytes"},
		{"scheduler: {extra_env: [A=" + longest + longest + "]}", "services.scheduler: A is"},
		{"kube-api: {service_cluster_ip_range: 'fd00::/112,10.43.0.0/16'}", "different IP families"},
		{"kube-api: {extra_args: {advertise-address: '2001:db8::1'}}", "different IP families"},

		{"kube-api: {service_cluster_ip_range: '10.43.0.0/16,fd00::/112'}", ""},
		{"kube-api: {service_cluster_ip_range: 'fd00::/112', extra_args: {advertise-address: '2001:db8::1'}}", ""},
		{"kube-api: {service_cluster_ip_range: 'fd00::/112', extra_args: {endpoint-reconciler-type: none}}", ""},
		{"kubelet: {extra_args: {node-labels: " + longest + "}}", ""},
		{"etcd: {extra_args: {data-dir: /data}, extra_binds: ['/disk:/data']}", ""},
		{"etcd: {extra_args: {listen-client-urls: 'http://localhost:2381,https://0.0.0.0:2379'}}", ""},
	} {
		err, want := Check(resolved(t, threeRoles+"services: {"+test[0]+"}")), test[1]
		if got := fmt.Sprint(err); (err == nil) != (want == "") || !strings.Contains(got, want) || len(got) > 300 {
			t.Errorf("%.90s\nwant %q, got %.400s", test[0], want, got)
		}
	}
}

func TestAHeartbeatAloneGetsAnElectionTimeoutToMatch(t *testing.T) {
	for settings, want := range map[string]string{
		"extra_args: {heartbeat-interval: 200}":                                          "", // as it always ran
		"extra_args: {heartbeat-interval: 201}":                                          "5000",
		"extra_args: {heartbeat-interval: 500}":                                          "5000",
		"extra_env: [ETCD_HEARTBEAT_INTERVAL=1000]":                                      "10000",
		"extra_args_array: {heartbeat-interval: [9000]}":                                 "50000",
		"extra_args: {heartbeat-interval: 500, election-timeout: 2500}":                  "2500",
		"extra_args: {heartbeat-interval: 500}, extra_env: [ETCD_ELECTION_TIMEOUT=2500]": "",
	} {
		c := resolved(t, threeRoles+"services: {etcd: {"+settings+"}}")
		etcd := components(t, inputFor(c, etcdOnly))[machine.Etcd].Container
		expect(t, settings, strings.Join(FlagValues(etcd, "election-timeout"), ","), want)
	}
}
