package templates

import (
	"cmp"
	"embed"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
)

//go:embed manifests/*.yaml
var embedded embed.FS

// manifest is an add-on being built. It keeps its first error, so that the steps read as a list.
type manifest struct {
	objects []*object
	guard   *IngressGuard
	traefik *TraefikSettings
	err     error
}

func (m *manifest) check(err error) { m.err = cmp.Or(m.err, err) }

func (m *manifest) fail(format string, args ...any) { m.check(fmt.Errorf(format, args...)) }

func (m *manifest) load(name string) {
	text, err := embedded.ReadFile("manifests/" + name + ".yaml")
	m.check(err)
	m.add(text)
}

func (m *manifest) add(text []byte) {
	objects, err := Parse(text)
	m.check(err)
	m.objects = append(m.objects, objects...)
}

func (m *manifest) find(kind, name string) *object {
	for _, o := range m.objects {
		if o.GetKind() == kind && o.GetName() == name {
			return o
		}
	}
	m.fail("the manifest has no %s %s", kind, name)
	return &object{Object: map[string]any{}}
}

func (m *manifest) remove(o *object) {
	m.objects = slices.DeleteFunc(m.objects, func(other *object) bool { return other == o })
}

// set stores the JSON form of value at path.
func (m *manifest) set(o *object, value any, path ...string) {
	var plain any
	m.check(convert(value, &plain))
	m.check(unstructured.SetNestedField(o.Object, plain, path...))
}

func convert(from, to any) error {
	text, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, to)
}

// editPod lets edit change the pod template of a workload.
func (m *manifest) editPod(workload *object, edit func(*pod)) {
	p := pod{manifest: m}
	template, _, err := unstructured.NestedFieldNoCopy(workload.Object, "spec", "template")
	m.check(cmp.Or(err, convert(template, &p.template)))
	p.PodSpec = &p.template.Spec
	edit(&p)
	m.set(workload, p.template, "spec", "template")
}

type pod struct {
	*corev1.PodSpec
	template corev1.PodTemplateSpec
	manifest *manifest
}

func (p *pod) containers() []*corev1.Container {
	var all []*corev1.Container
	for _, list := range [][]corev1.Container{p.InitContainers, p.Containers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

func (p *pod) container(name string) *corev1.Container {
	for _, c := range p.containers() {
		if c.Name == name {
			return c
		}
	}
	p.manifest.fail("the manifest has no container %s", name)
	return &corev1.Container{}
}

// restartOn makes the pods roll when settings that they read from a ConfigMap change.
func (p *pod) restartOn(settings any) {
	digest := map[string]string{"rke.cattle.io/settings-digest": Digest(settings)}
	p.template.Annotations = merged(p.template.Annotations, digest)
}
