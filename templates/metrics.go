package templates

import (
	"cmp"
	"strconv"
)

func metrics(m *manifest, in Input) {
	c, settings := in.Cluster, in.Cluster.Monitoring
	m.load("metrics-server")
	options := merged(map[string]string{
		"cert-dir":                        "/tmp",
		"secure-port":                     "10250",
		"metric-resolution":               "15s",
		"kubelet-use-node-status-port":    "true",
		"kubelet-preferred-address-types": "InternalIP,ExternalIP,Hostname",
		"kubelet-insecure-tls":            strconv.FormatBool(!in.KubeletServingCerts),
	}, settings.Options)
	port, err := strconv.ParseUint(options["secure-port"], 10, 16)
	if err != nil {
		m.fail("monitoring.options.secure-port is %q: give a port number", options["secure-port"])
	}
	deployment := m.find("Deployment", "metrics-server")
	m.set(deployment, cmp.Or(settings.Replicas, 1), "spec", "replicas")
	m.set(deployment, strategy(settings.UpdateStrategy, "25%", "25%"), "spec", "strategy")
	m.editPod(deployment, func(p *pod) {
		p.place(settings.NodeSelector, settings.PriorityClassName)
		p.onWorkers(settings.Tolerations, replicaTolerations(c, settings.NodeSelector))
		p.spread()
		server := p.container("metrics-server")
		server.Image, server.Ports[0].ContainerPort = c.Images().MetricsServer, int32(port)
		for _, flag := range flags(options) {
			server.Args = append(server.Args, escapeDollars(flag))
		}
	})
}
