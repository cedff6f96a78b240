package templates

import (
	"fmt"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	"rke/internal/pure/config"
)

// IngressGuard knows which access rules of an Ingress Traefik would ignore. Its admission policy says the same in CEL.
// The lists follow pkg/provider/kubernetes/ingress-nginx of Traefik 3.7; read that again for a new minor.
type IngressGuard struct {
	// Classless is true if Traefik serves an Ingress that names no class.
	Classless bool
}

const (
	classAnnotation = "kubernetes.io/ingress.class"
	nginxPrefix     = "nginx.ingress.kubernetes.io/"
	traefikPrefix   = "traefik.ingress.kubernetes.io/"
	nginxClass      = "nginx"
	traefikClass    = "traefik"
)

// switchedOff are the values with which an annotation restricts nothing.
var switchedOff = []string{"", "false", "False", "off"}

// Nor does an allowlist of everyone, which cert-manager puts on each Ingress that answers an ACME challenge.
var (
	allowlists = prefixed(nginxPrefix, "allowlist-source-range", "whitelist-source-range")
	everyone   = []string{"0.0.0.0/0,::/0", "0.0.0.0/0, ::/0", "::/0,0.0.0.0/0", "::/0, 0.0.0.0/0"}
)

func restricts(name, value string) bool {
	admitsAll := slices.Contains(allowlists, name) && slices.Contains(everyone, value)
	return !admitsAll && !slices.Contains(switchedOff, value)
}

// blindSpot is a kind of Ingress on which Traefik ignores some annotations.
type blindSpot struct {
	class       string
	annotations []string
	// cel and holds narrow it down, if set. In cel, INGRESS is the object.
	cel   string
	holds func(*networkingv1.Ingress) bool
}

func prefixed(prefix string, names ...string) (all []string) {
	for _, name := range names {
		all = append(all, prefix+name)
	}
	return all
}

func blindSpots() []blindSpot {
	unknown := prefixed(nginxPrefix, "denylist-source-range", "auth-tls-match-cn", "auth-proxy-set-headers",
		"enable-modsecurity", "enable-owasp-core-rules", "modsecurity-snippet", "global-rate-limit")
	known := prefixed(nginxPrefix, "allowlist-source-range", "whitelist-source-range", "auth-type", "auth-url",
		"auth-tls-secret", "configuration-snippet", "server-snippet", "limit-rps", "limit-rpm", "limit-connections")
	const passthrough = nginxPrefix + "ssl-passthrough"
	return []blindSpot{
		{class: traefikClass, annotations: slices.Concat(unknown, known)},
		{class: nginxClass, annotations: slices.Concat(unknown,
			prefixed(traefikPrefix, "router.middlewares", "router.tls.options"))},
		{
			class: nginxClass, annotations: known,
			cel:   fmt.Sprintf("INGRESS.metadata.annotations[?'%s'].orValue('').lowerAscii() == 'true'", passthrough),
			holds: func(i *networkingv1.Ingress) bool { return strings.EqualFold(i.Annotations[passthrough], "true") },
		},
		{
			class: nginxClass, annotations: prefixed(nginxPrefix, "auth-type"),
			cel:   "has(INGRESS.spec.defaultBackend)",
			holds: func(i *networkingv1.Ingress) bool { return i.Spec.DefaultBackend != nil },
		},
		{ // client certificates are asked for by host name
			class: nginxClass, annotations: prefixed(nginxPrefix, "auth-tls-secret"),
			cel: "(!has(INGRESS.spec.rules) || INGRESS.spec.rules.exists(rule, !has(rule.host)))",
			holds: func(i *networkingv1.Ingress) bool {
				hostless := func(rule networkingv1.IngressRule) bool { return rule.Host == "" }
				return len(i.Spec.Rules) == 0 || slices.ContainsFunc(i.Spec.Rules, hostless)
			},
		},
	}
}

// Ignored lists the annotations of an Ingress that restrict access, and that Traefik would serve it without.
// classes are those of the cluster: Traefik takes every class of ingress-nginx's controller.
func (g IngressGuard) Ignored(ingress *networkingv1.Ingress, classes []networkingv1.IngressClass) (names []string) {
	class := g.classOf(ingress, classes)
	for _, spot := range blindSpots() {
		if spot.class != class || spot.holds != nil && !spot.holds(ingress) {
			continue
		}
		for _, name := range spot.annotations {
			if restricts(name, ingress.Annotations[name]) && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

func (g IngressGuard) classOf(ingress *networkingv1.Ingress, classes []networkingv1.IngressClass) string {
	if name := ingress.Spec.IngressClassName; name != nil {
		if slices.ContainsFunc(classes, func(c networkingv1.IngressClass) bool {
			return c.Name == *name && c.Spec.Controller == "k8s.io/ingress-nginx"
		}) {
			return nginxClass
		}
		return *name
	}
	if name, named := ingress.Annotations[classAnnotation]; named {
		return name
	}
	return g.defaultClass()
}

func (g IngressGuard) defaultClass() string {
	if g.Classless {
		return nginxClass
	}
	return ""
}

// guardIngresses adds the admission policy where Kubernetes serves that kind.
func (m *manifest) guardIngresses(c *config.Cluster, g IngressGuard) {
	const firstMinor = 30
	if m.guard = &g; c.Version().Minor < firstMinor {
		return
	}
	m.load("traefik-policy")
	m.set(m.find("ValidatingAdmissionPolicy", "rke-traefik-access-rules"),
		slices.Concat(g.variables("object"), g.variables("oldObject")), "spec", "variables")
}

// variables define, for object or oldObject, what Ignored gives. The API server computes each only if it is read.
func (g IngressGuard) variables(ingress string) []map[string]string {
	list := func(items []string) string { return "['" + strings.Join(items, "', '") + "']" }
	class := fmt.Sprintf("has(INGRESS.spec.ingressClassName) ? INGRESS.spec.ingressClassName :\n"+
		"INGRESS.metadata.annotations[?'%s'].orValue('%s')", classAnnotation, g.defaultClass())
	var spots []string
	for _, spot := range blindSpots() {
		condition := fmt.Sprintf("variables.INGRESSClass == '%s'", spot.class)
		if spot.cel != "" {
			condition += " && " + spot.cel
		}
		spots = append(spots, fmt.Sprintf("(%s ?\n  %s : [])", condition, list(spot.annotations)))
	}
	ignored := fmt.Sprintf("!has(INGRESS.metadata.annotations) ? [] : (\n%s\n).filter(name, "+
		"name in INGRESS.metadata.annotations && !(INGRESS.metadata.annotations[name] in %s) &&\n"+
		"!(name in %s && INGRESS.metadata.annotations[name] in %s))",
		strings.Join(spots, " +\n"), list(switchedOff), list(allowlists), list(everyone))
	return []map[string]string{
		{"name": ingress + "Class", "expression": strings.ReplaceAll(class, "INGRESS", ingress)},
		{"name": ingress + "Ignored", "expression": strings.ReplaceAll(ignored, "INGRESS", ingress)},
	}
}
