package addons

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"rke/internal/tools/retry"
	"rke/templates"
)

const (
	nginxPrefix = "nginx.ingress.kubernetes.io/"
	denylist    = nginxPrefix + "denylist-source-range: 192.0.2.0/24"
	allowlist   = nginxPrefix + "whitelist-source-range: 192.0.2.0/24"
	withHost    = "rules: [{host: shop.test}]"
	withBackend = "defaultBackend: {service: {name: web, port: {number: 80}}}"
)

func ingressText(name, annotations, spec string) string {
	return fmt.Sprintf("{apiVersion: networking.k8s.io/v1, kind: Ingress, "+
		"metadata: {name: %s, annotations: {%s}}, spec: {%s}}", name, annotations, spec)
}

func ingressRef(name string) ref {
	return ref{APIVersion: "networking.k8s.io/v1", Kind: "Ingress", Name: name}
}

// admit asks the API server, and stores nothing.
func (c cluster) admit(annotations, spec string) error {
	r, o := ingressRef("trial"), must(templates.Parse([]byte(ingressText("trial", annotations, spec))))[0]
	options := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	_, err := must(c.locate(c.t.Context(), &r)).Create(c.t.Context(), o, options)
	return err
}

func (c cluster) awaitPolicy(inForce bool) {
	c.t.Helper()
	if err := retry.Until(c.within(time.Minute), poll, func() error {
		err := c.admit(denylist, withHost)
		if inForce && err == nil {
			return errors.New("the policy refuses nothing")
		} else if inForce {
			return nil
		}
		return err
	}); err != nil {
		c.t.Fatal(err)
	}
}

func (c cluster) editIngress(name, patch string) error {
	r := ingressRef(name)
	api := must(c.locate(c.t.Context(), &r))
	_, err := api.Patch(c.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}

func (c cluster) mustSucceed(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// ingressCases have the annotation that Traefik would ignore, if any.
var ingressCases = []struct{ annotations, spec, ignored string }{
	{"", withHost, ""},
	{"", "ingressClassName: traefik, " + withBackend, ""},
	{allowlist + ", " + nginxPrefix + "auth-type: basic, " + nginxPrefix + "auth-tls-secret: a/b", withHost, ""},
	{nginxPrefix + "enable-modsecurity: 'false', " + nginxPrefix + "ssl-passthrough: 'true'", withHost, ""},
	{denylist, "ingressClassName: haproxy, " + withHost, ""},
	{denylist + ", kubernetes.io/ingress.class: haproxy", withHost, ""},
	{"traefik.ingress.kubernetes.io/router.middlewares: login", "ingressClassName: traefik, " + withHost, ""},
	{nginxPrefix + "whitelist-source-range: '0.0.0.0/0,::/0'", "ingressClassName: traefik, " + withHost, ""},
	{nginxPrefix + "denylist-source-range: '0.0.0.0/0,::/0'", withHost, "denylist-source-range"},
	{denylist, withHost, "denylist-source-range"},
	{nginxPrefix + "enable-modsecurity: 'true'", "ingressClassName: nginx, " + withHost, "enable-modsecurity"},
	{allowlist, "ingressClassName: traefik, " + withHost, "whitelist-source-range"},
	{allowlist + ", kubernetes.io/ingress.class: traefik", withHost, "whitelist-source-range"},
	{allowlist + ", " + nginxPrefix + "ssl-passthrough: 'True'", withHost, "whitelist-source-range"},
	{"traefik.ingress.kubernetes.io/router.middlewares: login", withHost, "router.middlewares"},
	{nginxPrefix + "auth-type: basic", withHost + ", " + withBackend, "auth-type"},
	{nginxPrefix + "auth-tls-secret: a/b", withBackend, "auth-tls-secret"},
	{nginxPrefix + "auth-tls-secret: a/b", "rules: [{host: shop.test}, {}]", "auth-tls-secret"},
}

func TestIngressesInAddonsKeepTheirAccessRules(t *testing.T) {
	for _, test := range ingressCases {
		file := twoNodes + fmt.Sprintf("addons: %q\n", ingressText("shop", test.annotations, test.spec))
		if _, err := Load(t.Context(), resolved(t, file), Facts{}, nil); test.ignored != "" {
			wantError(t, err, "kube-system/shop", test.ignored, "provider: nginx")
		} else if err != nil {
			t.Errorf("%v: %v", test, err)
		}
		must(Load(t.Context(), resolved(t, file+"ingress: {provider: none}"), Facts{}, nil))
	}
}

func TestTraefikAndAccessRules(t *testing.T) {
	server := start(t)
	for _, test := range []struct {
		name string
		run  func(cluster)
	}{
		{"switch", testSwitchOverAccessRules}, {"policy", testPolicy}, {"older Ingresses", testIngressBeforePolicy},
	} {
		if !t.Run(test.name, func(t *testing.T) { test.run(cluster{server.Client, t}) }) {
			break
		}
	}
}

func testSwitchOverAccessRules(c cluster) {
	const settings = "{apiVersion: v1, kind: ConfigMap, " +
		"metadata: {name: ingress-nginx-controller, namespace: ingress-nginx}}\n---"
	c.recordAsRKE1("rke-ingress-controller", nginxSettings+settings+nginxController)
	c.create(nginxSettings + settings + nginxController)
	c.mustSucceed(c.delete(c.t.Context(), ref{
		APIVersion: "admissionregistration.k8s.io/v1", Kind: "ValidatingWebhookConfiguration",
		Name: "ingress-nginx-admission",
	}))
	configMap := core("ConfigMap", "ingress-nginx-controller")
	configMap.Namespace = "ingress-nginx"
	c.patch(configMap, "kubectl-edit", `{"data": {"block-cidrs": "192.0.2.0/24"}}`)
	c.create("{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: inner}, " +
		"spec: {controller: k8s.io/ingress-nginx}}")
	c.create(ingressText("admin", denylist, "ingressClassName: inner, "+withHost))

	traefik := c.load(templates.Ingress, "", Facts{})
	wantError(c.t, c.look(traefik).Open.Err(), "would serve", "kube-system/admin", "block-cidrs")
	wantError(c.t, c.Apply(c.t.Context(), traefik, Options{}), "kube-system/admin")
	if c.read(apps("DaemonSet", "traefik")) != nil {
		c.t.Fatal("Traefik was started")
	}
	c.patch(configMap, "kubectl-edit", `{"data": null}`)
	c.mustSucceed(c.delete(c.t.Context(), ingressRef("admin")))
	c.settle(traefik)
}

func testPolicy(c cluster) {
	c.awaitPolicy(true)
	for _, test := range ingressCases {
		if err := c.admit(test.annotations, test.spec); test.ignored != "" {
			wantError(c.t, err, "Traefik would ignore", test.ignored, "provider: nginx")
		} else if err != nil {
			c.t.Errorf("%v: %v", test, err)
		}
	}
	c.create(ingressText("shop", "", withHost))
	wantError(c.t, c.editIngress("shop", `{"metadata": {"annotations": {"`+nginxPrefix+`auth-tls-match-cn": "a"}}}`),
		"auth-tls-match-cn")
	const noDefault = "ingress: {default_ingress_class: false, extra_args: {watch-ingress-without-class: %t}}"
	c.settle(c.load(templates.Ingress, fmt.Sprintf(noDefault, false), Facts{}))
	c.awaitPolicy(false)
	c.settle(c.load(templates.Ingress, fmt.Sprintf(noDefault, true), Facts{}))
	c.awaitPolicy(true)
	c.mustSucceed(c.admit("", withHost))
	c.settle(c.load(templates.Ingress, "ingress: {provider: none}", Facts{}))
	c.awaitPolicy(false)
}

func testIngressBeforePolicy(c cluster) {
	traefik := c.load(templates.Ingress, "", Facts{})
	before := traefik
	before.Objects = slices.DeleteFunc(slices.Clone(traefik.Objects), func(o *object) bool {
		return strings.HasPrefix(o.GetKind(), "ValidatingAdmissionPolicy")
	})
	c.settle(before)
	c.create(ingressText("old", denylist+", "+nginxPrefix+"enable-modsecurity: 'true'", withHost))
	c.apply(traefik, Options{})
	c.awaitPolicy(true)
	health := must(c.Health(c.t.Context(), resolved(c.t, twoNodes), Facts{}))
	wantError(c.t, health[templates.Ingress].Open.Err(), "so it serves", "kube-system/old", "enable-modsecurity")

	wantError(c.t, c.editIngress("old", `{"spec": {"rules": [{"host": "more.test"}]}}`), "Traefik would ignore")
	c.mustSucceed(c.editIngress("old", `{"metadata": {"finalizers": ["example.test/hold"]}}`))
	c.mustSucceed(c.editIngress("old", `{"metadata": {"annotations": {"`+nginxPrefix+`enable-modsecurity": null}}}`))
	c.mustSucceed(c.delete(c.t.Context(), ingressRef("old")))
	c.mustSucceed(c.editIngress("old", `{"metadata": {"finalizers": null}}`))
	c.settle(traefik)
}
