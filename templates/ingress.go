package templates

import (
	"cmp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"

	"rke/internal/pure/config"
)

func ingress(m *manifest, in Input) {
	settings := in.Cluster.Ingress
	switch settings.Provider {
	case config.IngressTraefik:
		traefik(m, in.Cluster)
	case config.IngressNginx:
		nginx(m, in)
	default:
		return
	}
	if isDefaultClass(settings) {
		const annotation = "ingressclass.kubernetes.io/is-default-class"
		m.set(m.find("IngressClass", "nginx"), "true", "metadata", "annotations", annotation)
	}
}

func isDefaultClass(settings config.Ingress) bool {
	return settings.DefaultIngressClass == nil || *settings.DefaultIngressClass
}

// extras are the Kubernetes-typed lists of the ingress block.
type extras struct {
	Env     []corev1.EnvVar
	Volumes []corev1.Volume
	Mounts  []corev1.VolumeMount
}

func (m *manifest) extrasOf(settings config.Ingress) (e extras) {
	read := func(key, kind string, from []map[string]any, to any) {
		if len(from) > 0 && convert(from, to) != nil { // the decoder's words could quote a secret
			m.fail("ingress.%s: each entry must be a Kubernetes %s; put numbers that are meant as text in quotes",
				key, kind)
		}
	}
	read("extra_envs", "EnvVar", settings.ExtraEnvs, &e.Env)
	read("extra_volumes", "Volume", settings.ExtraVolumes, &e.Volumes)
	read("extra_volume_mounts", "VolumeMount", settings.ExtraVolumeMounts, &e.Mounts)
	return e
}

// applyIngressSettings applies the settings that both controllers share.
func (p *pod) applyIngressSettings(controller *corev1.Container, settings config.Ingress) {
	p.place(settings.NodeSelector, settings.PriorityClassName)
	p.onWorkers(settings.Tolerations, tolerateAll())
	followPorts(controller, settings.Ports())
	p.DNSPolicy = corev1.DNSClusterFirst
	switch cmp.Or(settings.NetworkMode, config.NetworkModeHostPort) {
	case config.NetworkModeHostNetwork:
		p.HostNetwork, p.DNSPolicy = true, corev1.DNSClusterFirstWithHostNet
	case config.NetworkModeHostPort:
		hostPorts := map[string]int{"http": cmp.Or(settings.HTTPPort, 80), "https": cmp.Or(settings.HTTPSPort, 443)}
		for i, port := range controller.Ports {
			controller.Ports[i].HostPort = int32(hostPorts[port.Name])
		}
	}
	p.DNSPolicy = cmp.Or(corev1.DNSPolicy(settings.DNSPolicy), p.DNSPolicy)
	extra := p.manifest.extrasOf(settings)
	setEnv(controller, extra.Env...)
	p.Volumes = append(p.Volumes, extra.Volumes...)
	controller.VolumeMounts = append(controller.VolumeMounts, extra.Mounts...)
}

// followPorts points host ports, Services and probes at where the controller listens.
func followPorts(controller *corev1.Container, ports config.IngressPorts) {
	byName := map[string]int{"http": ports.HTTP, "https": ports.HTTPS, "webhook": ports.Webhook}
	for i, port := range controller.Ports {
		controller.Ports[i].ContainerPort = cmp.Or(int32(byName[port.Name]), port.ContainerPort)
	}
	for _, probe := range httpProbes(controller) {
		probe.Port = intstr.FromInt(ports.Health)
	}
}

func httpProbes(c *corev1.Container) (found []*corev1.HTTPGetAction) {
	for _, probe := range []*corev1.Probe{c.LivenessProbe, c.ReadinessProbe} {
		if probe != nil && probe.HTTPGet != nil {
			found = append(found, probe.HTTPGet)
		}
	}
	return found
}

// nginx reshapes upstream's Deployment behind a NodePort into RKE1's DaemonSet.
func nginx(m *manifest, in Input) {
	c := in.Cluster
	m.add(in.Downloads[Ingress])
	m.remove(m.find("Service", "ingress-nginx-controller"))
	m.set(m.find("Namespace", "ingress-nginx"), "privileged", "metadata", "labels",
		"pod-security.kubernetes.io/enforce")
	m.set(m.find("ConfigMap", "ingress-nginx-controller"), nginxOptions(c.Ingress.Options), "data")
	for _, o := range m.objects { // the image, not the manifest, decides the version
		unstructured.RemoveNestedField(o.Object, "metadata", "labels", "app.kubernetes.io/version")
		unstructured.RemoveNestedField(o.Object, "spec", "template", "metadata", "labels", "app.kubernetes.io/version")
	}
	for _, name := range []string{"create", "patch"} {
		job := m.find("Job", "ingress-nginx-admission-"+name)
		// A job that deleted itself would be missing in every run.
		unstructured.RemoveNestedField(job.Object, "spec", "ttlSecondsAfterFinished")
		m.editPod(job, func(p *pod) {
			p.onWorkers(c.Ingress.Tolerations, tolerateAll())
			p.container(name).Image = c.Images().IngressWebhook
		})
	}
	daemonSet, selector := m.find("Deployment", "ingress-nginx-controller"), map[string]string{"app": "ingress-nginx"}
	daemonSet.SetKind("DaemonSet")
	daemonSet.SetName("nginx-ingress-controller")
	unstructured.RemoveNestedField(daemonSet.Object, "spec", "strategy")
	m.set(daemonSet, selector, "spec", "selector", "matchLabels")
	m.setUpdateStrategy(daemonSet, c.Ingress.UpdateStrategy)
	m.editPod(daemonSet, func(p *pod) {
		p.template.Labels = merged(p.template.Labels, selector)
		controller := p.container("controller")
		webhook := map[string]string{"validating-webhook": ":" + strconv.Itoa(c.Ingress.Ports().Webhook)}
		controller.Image = c.Images().IngressNginx
		controller.Args = nginxArgs(controller.Args, merged(webhook, c.Ingress.ExtraArgs))
		for _, probe := range httpProbes(controller) {
			probe.Path = cmp.Or(c.Ingress.ExtraArgs["health-check-path"], probe.Path)
		}
		p.applyIngressSettings(controller, c.Ingress)
	})
}

// nginxOptions lets snippets through where they are allowed: since 1.12 that takes a second key.
func nginxOptions(options map[string]string) map[string]string {
	if allowed, _ := strconv.ParseBool(options["allow-snippet-annotations"]); allowed {
		return merged(map[string]string{"annotations-risk-level": "Critical"}, options)
	}
	return merged(options)
}

// nginxArgs leaves $(NAME) in extra_args to the kubelet, because files for RKE1 use $(POD_NAMESPACE) there.
func nginxArgs(upstream []string, extra map[string]string) []string {
	options := map[string]string{
		"watch-ingress-without-class": "true",
		"tcp-services-configmap":      "$(POD_NAMESPACE)/tcp-services",
		"udp-services-configmap":      "$(POD_NAMESPACE)/udp-services",
	}
	var program []string
	for _, arg := range upstream {
		if flag, ok := strings.CutPrefix(arg, "--"); ok {
			name, value, _ := strings.Cut(flag, "=")
			options[name] = value
		} else {
			program = append(program, arg)
		}
	}
	return append(program, flags(merged(options, extra))...)
}
