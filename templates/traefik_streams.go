package templates

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"rke/internal/pure/config"
)

// Stream is an entry of ingress-nginx's ConfigMap tcp-services or udp-services.
type Stream struct {
	Protocol corev1.Protocol
	Port     int32
	// ServicePort is a number or a name.
	Namespace, Service, ServicePort string
	// ReadsProxy and SendsProxy are for the PROXY protocol.
	ReadsProxy, SendsProxy bool
}

func (s Stream) String() string { return fmt.Sprintf("%s port %d", s.Protocol, s.Port) }

func (s Stream) name() string {
	return fmt.Sprintf("%s-%d", strings.ToLower(string(s.Protocol)), s.Port)
}

var streamForm = regexp.MustCompile(`^([a-z0-9-]+)/([a-z0-9-]+):([a-z0-9-]+)(?::(\w*))?(?::(\w*))?$`)

// ParseStreams passes over the entries that ingress-nginx cannot read either.
func ParseStreams(protocol corev1.Protocol, entries map[string]string) (streams []Stream) {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		port, err := strconv.Atoi(key)
		parts := streamForm.FindStringSubmatch(strings.TrimSpace(entries[key]))
		if err != nil || parts == nil || len(validation.IsValidPortNum(port)) > 0 {
			continue
		}
		proxied := func(word string) bool { return protocol == corev1.ProtocolTCP && strings.EqualFold(word, "PROXY") }
		streams = append(streams, Stream{
			Protocol: protocol, Port: int32(port), Namespace: parts[1], Service: parts[2], ServicePort: parts[3],
			ReadsProxy: proxied(parts[4]), SendsProxy: proxied(parts[5]),
		})
	}
	return streams
}

// WhyNot says why Traefik cannot serve the stream, or returns "".
func (t TraefikSettings) WhyNot(s Stream) string {
	own := t.Ports()
	taken := append(t.HostPorts(), own.HTTP, own.HTTPS, own.Health)
	if _, err := strconv.Atoi(s.ServicePort); err != nil {
		return fmt.Sprintf("Service %s/%s has no port %s", s.Namespace, s.Service, s.ServicePort)
	} else if s.Protocol == corev1.ProtocolTCP && slices.Contains(taken, int(s.Port)) {
		return "Traefik uses that port itself"
	}
	for name := range t.ExtraArgs {
		if strings.HasPrefix(strings.ToLower(name), "providers.file.") {
			return "ingress.extra_args takes Traefik's file provider"
		}
	}
	return ""
}

const (
	streamsAnnotation = "rke.cattle.io/streams"
	streamsDir        = "/etc/traefik/streams"
)

// WithStreams gives Traefik's DaemonSet a port and a route for each stream that it can serve.
// The routes lie in an annotation, so that they and the ports change together.
func (t TraefikSettings) WithStreams(daemonSet *object, streams []Stream) (*object, error) {
	streams = slices.DeleteFunc(slices.Clone(streams), func(s Stream) bool { return t.WhyNot(s) != "" })
	if len(streams) == 0 {
		return daemonSet, nil
	}
	var m manifest
	daemonSet, routes := daemonSet.DeepCopy(), &object{Object: map[string]any{}}
	m.editPod(daemonSet, func(p *pod) {
		controller := p.container("traefik")
		options := map[string]string{"providers.file.filename": streamsDir + "/routes.yaml"}
		for _, s := range streams {
			t.route(&m, routes, options, s)
			port := corev1.ContainerPort{Name: s.name(), ContainerPort: s.Port, Protocol: s.Protocol}
			if t.NetworkMode != config.NetworkModeNone {
				port.HostPort = s.Port
			}
			controller.Ports = append(controller.Ports, port)
			p.allowPort(s.Port)
		}
		controller.Args = append(controller.Args, flags(options)...)
		controller.VolumeMounts = append(controller.VolumeMounts, corev1.VolumeMount{Name: "streams",
			MountPath: streamsDir})
		p.template.Annotations = merged(p.template.Annotations,
			map[string]string{streamsAnnotation: string(toJSON(routes.Object))})
		file := corev1.DownwardAPIVolumeFile{Path: "routes.yaml", FieldRef: &corev1.ObjectFieldSelector{
			APIVersion: "v1", FieldPath: "metadata.annotations['" + streamsAnnotation + "']",
		}}
		p.Volumes = append(p.Volumes, corev1.Volume{Name: "streams", VolumeSource: corev1.VolumeSource{
			DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{file}},
		}})
	})
	return daemonSet, m.err
}

func (t TraefikSettings) route(m *manifest, routes *object, options map[string]string, s Stream) {
	name, protocol := s.name(), strings.ToLower(string(s.Protocol))
	entryPoint := "entrypoints." + name
	options[entryPoint+".address"] = fmt.Sprintf(":%d/%s", s.Port, protocol)
	address := fmt.Sprintf("%s.%s.svc.%s:%s", s.Service, s.Namespace, t.ClusterDomain, s.ServicePort)
	router := map[string]any{"entryPoints": []string{name}, "service": name}
	balancer := map[string]any{"servers": []any{map[string]string{"address": address}}}
	if s.Protocol == corev1.ProtocolTCP {
		router["rule"] = "HostSNI(`*`)"
	} else {
		options[entryPoint+".udp.timeout"] = "30s"
	}
	if s.ReadsProxy {
		options[entryPoint+".proxyprotocol.trustedips"] = escapeDollars(cmp.Or(t.Options["proxy-real-ip-cidr"],
			"0.0.0.0/0,::/0"))
	}
	if s.SendsProxy {
		balancer["serversTransport"] = "proxy-protocol"
		m.set(routes, 1, "tcp", "serversTransports", "proxy-protocol", "proxyProtocol", "version")
	}
	m.set(routes, router, protocol, "routers", name)
	m.set(routes, balancer, protocol, "services", name, "loadBalancer")
}

// allowPort lets a pod that is not root listen below port 80.
func (p *pod) allowPort(port int32) {
	for i, sysctl := range p.SecurityContext.Sysctls {
		lowest, _ := strconv.Atoi(sysctl.Value)
		if sysctl.Name == "net.ipv4.ip_unprivileged_port_start" && int(port) < lowest {
			p.SecurityContext.Sysctls[i].Value = strconv.Itoa(int(port))
		}
	}
}
