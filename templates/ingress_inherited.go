package templates

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/version"
)

// WithRKE1Defaults gives an object of ingress-nginx the defaults of the release that RKE1 installed, wherever
// cluster.yml is silent. 1.12 tightened them, and stops serving an Ingress that fails its checks.
// stored is RKE1's manifest. Any other object is returned as it is.
func WithRKE1Defaults(o *object, stored []*object) (*object, error) {
	isSettings := o.GetKind() == "ConfigMap" && o.GetName() == "ingress-nginx-controller"
	i := slices.IndexFunc(stored, isNginxController)
	if i < 0 || !isSettings && !isNginxController(o) {
		return o, nil
	}
	options, args := defaultsOf(stored[i])
	if options == nil {
		return o, nil
	}
	var m manifest
	o = o.DeepCopy()
	if isSettings {
		chosen, _, _ := unstructured.NestedStringMap(o.Object, "data")
		m.set(o, merged(options, chosen), "data")
		return o, m.err
	}
	m.editPod(o, func(p *pod) {
		controller := p.container("controller")
		for _, arg := range args {
			if name, _, _ := strings.Cut(arg, "="); !hasFlag(controller, name) {
				controller.Args = append(controller.Args, arg)
			}
		}
	})
	return o, m.err
}

func isNginxController(o *object) bool {
	return o.GetKind() == "DaemonSet" && o.GetName() == "nginx-ingress-controller"
}

func hasFlag(c *corev1.Container, name string) bool {
	return slices.ContainsFunc(c.Args, func(arg string) bool { return strings.HasPrefix(arg+"=", name+"=") })
}

// defaultsOf gives those defaults of RKE1's controller that ours lacks. A tag that is no version counts as old.
func defaultsOf(daemonSet *object) (options map[string]string, args []string) {
	containers, _, _ := unstructured.NestedSlice(daemonSet.Object, "spec", "template", "spec", "containers")
	for _, container := range containers[:min(1, len(containers))] {
		fields, _ := container.(map[string]any)
		image, _ := fields["image"].(string)
		if v, err := ReleaseOf(image); err == nil && v.AtLeast(version.MajorMinor(1, 12)) {
			return nil, nil
		}
	}
	return map[string]string{
		"annotations-risk-level": "Critical", "strict-validate-path-type": "false",
		"allow-cross-namespace-resources": "true",
	}, []string{"--enable-annotation-validation=false", "--enable-metrics=true"}
}

// ReleaseOf reads tags such as v3.28.1 and nginx-1.11.5-rancher1.
func ReleaseOf(image string) (*version.Version, error) {
	_, tag, _ := strings.Cut(path.Base(image), ":")
	return version.ParseGeneric(strings.TrimPrefix(tag, "nginx-"))
}
