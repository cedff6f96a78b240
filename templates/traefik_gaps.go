package templates

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	"rke/internal/pure/config"
)

// honoured are the annotations of ingress-nginx that Traefik 3.7 reads, by its annotations.go.
var honoured = strings.Fields(`
	affinity affinity-canary-behavior allowlist-source-range app-root auth-method auth-realm auth-response-headers
	auth-secret auth-secret-type auth-signin auth-tls-pass-certificate-to-upstream auth-tls-secret
	auth-tls-verify-client auth-type auth-url backend-protocol canary canary-by-cookie canary-by-header
	canary-by-header-pattern canary-by-header-value canary-weight canary-weight-total client-body-buffer-size
	cors-allow-credentials cors-allow-headers cors-allow-methods cors-allow-origin cors-expose-headers cors-max-age
	custom-headers custom-http-errors default-backend enable-access-log enable-cors enable-global-auth
	force-ssl-redirect from-to-www-redirect limit-burst-multiplier limit-connections limit-rpm limit-rps
	permanent-redirect permanent-redirect-code proxy-body-size proxy-buffer-size proxy-buffering proxy-buffers-number
	proxy-connect-timeout proxy-http-version proxy-max-temp-file-size proxy-next-upstream proxy-next-upstream-timeout
	proxy-next-upstream-tries proxy-read-timeout proxy-request-buffering proxy-send-timeout proxy-ssl-name
	proxy-ssl-secret proxy-ssl-server-name proxy-ssl-verify rewrite-target server-alias service-upstream
	session-cookie-domain session-cookie-expires session-cookie-max-age session-cookie-name session-cookie-path
	session-cookie-samesite session-cookie-secure ssl-passthrough ssl-redirect temporal-redirect
	temporal-redirect-code upstream-hash-by upstream-vhost use-regex whitelist-source-range x-forwarded-prefix`)

// unhonouredValues are those that Traefik cannot follow in an annotation that it reads.
var unhonouredValues = map[string][]string{
	"backend-protocol": {"fcgi", "auto_http"}, "proxy-http-version": {"1.0"}, "affinity-canary-behavior": {"legacy"},
}

// Unhonoured lists the annotations of an Ingress that ingress-nginx follows and Traefik will not, or not wholly.
func (g IngressGuard) Unhonoured(ingress *networkingv1.Ingress, classes []networkingv1.IngressClass) (names []string) {
	if g.classOf(ingress, classes) != nginxClass {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(ingress.Annotations)) {
		name, isNginx := strings.CutPrefix(key, nginxPrefix)
		switch value := strings.ToLower(ingress.Annotations[key]); {
		case !isNginx, name == "affinity-mode" && value == "persistent":
		case slices.Contains([]string{"configuration-snippet", "server-snippet", "auth-snippet"}, name):
			names = append(names, name+" (only a few directives)")
		case slices.Contains(unhonouredValues[name], value):
			names = append(names, name+": "+value)
		case !slices.Contains(honoured, name):
			names = append(names, name)
		}
	}
	return names
}

// UnhonouredOptions lists the keys of ingress-nginx's ConfigMap that Traefik will not get.
func (t TraefikSettings) UnhonouredOptions(options map[string]string) (names []string) {
	// These only loosen or tighten ingress-nginx's own checks.
	moot := []string{"annotations-risk-level", "strict-validate-path-type", "allow-cross-namespace-resources"}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		switch {
		case slices.Contains(moot, name), name == "allow-snippet-annotations" && options[name] == "false":
		case !config.TraefikTakesOption(name):
			names = append(names, name)
		case t.Options[name] != options[name]:
			names = append(names, name+" (unless ingress.options has it too)")
		}
	}
	return names
}

// usualFlag has no bearing on how requests are served, or has the value that Traefik goes by.
var usualFlag = regexp.MustCompile(`^--((election-id|configmap|validating-webhook.*|publish-.*|v|` +
	`enable-annotation-validation|enable-ssl-passthrough|report-node-internal-ip-address)(=|$)|` +
	`controller-class=k8s.io/ingress-nginx$|ingress-class=nginx$|annotations-prefix=nginx.ingress.kubernetes.io$|` +
	`watch-ingress-without-class(=true)?$|enable-metrics|` +
	`(tcp|udp)-services-configmap=(\$\(POD_NAMESPACE\)|ingress-nginx)/(tcp|udp)-services$)`)

// UnhonouredFlags lists the flags of ingress-nginx's controller that Traefik will not get.
func (t TraefikSettings) UnhonouredFlags(args []string) (names []string) {
	for _, arg := range args {
		flag, isFlag := strings.CutPrefix(arg, "--")
		name, value, _ := strings.Cut(flag, "=")
		if ours, set := t.ExtraArgs[name]; isFlag && !usualFlag.MatchString(arg) &&
			(!set || ours != value || !config.TraefikTakesFlag(name)) {
			names = append(names, "--"+name)
		}
	}
	return names
}
