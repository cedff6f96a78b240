package addons

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/tools/apitest"
	"rke/templates"
)

const twoNodes = `
nodes:
  - {address: 192.0.2.1, user: rke, role: [controlplane, etcd, worker]}
  - {address: 192.0.2.2, user: rke, role: [worker]}
`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func resolved(t *testing.T, file string) *config.Cluster {
	t.Helper()
	c, report := config.Parse([]byte(file))
	if err := report.Err("cluster.yml"); err != nil {
		t.Fatal(err)
	}
	return must(c.Resolve(config.Pinned{}))
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

// cluster is a Client on a real API server.
type cluster struct {
	*Client
	t *testing.T
}

func start(t *testing.T) cluster { return cluster{must(NewClient(apitest.Start(t))), t} }

func (c cluster) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(c.t.Context(), d)
	c.t.Cleanup(cancel)
	return ctx
}

func (c cluster) load(name, settings string, facts Facts) templates.Addon {
	c.t.Helper()
	for _, addon := range must(Load(c.t.Context(), resolved(c.t, twoNodes+settings), facts, nil)) {
		if addon.Name == name {
			return addon
		}
	}
	c.t.Fatalf("no add-on %s", name)
	return templates.Addon{}
}

func (c cluster) apply(addon templates.Addon, options Options) {
	c.t.Helper()
	if err := c.Apply(c.t.Context(), addon, options); err != nil {
		c.t.Fatal(err)
	}
}

func (c cluster) look(addon templates.Addon) machine.Addon {
	return must(c.Observe(c.t.Context(), []templates.Addon{addon}))[addon.Name]
}

// expect ignores readiness, since nothing runs pods here.
func (c cluster) expect(addon templates.Addon, want machine.Addon) {
	c.t.Helper()
	if diff := cmp.Diff(want, c.look(addon), cmpopts.IgnoreFields(want, "NotReady")); diff != "" {
		c.t.Fatalf("%s (-want +got):\n%s", addon.Name, diff)
	}
}

func (c cluster) settle(addon templates.Addon) {
	c.t.Helper()
	c.apply(addon, Options{})
	c.expect(addon, machine.Addon{})
}

func core(kind, name string) ref { return ref{APIVersion: "v1", Kind: kind, Name: name} }
func apps(kind, name string) ref { return ref{APIVersion: "apps/v1", Kind: kind, Name: name} }

func (c cluster) read(r ref) *object { return must(c.get(c.t.Context(), &r)) }

func (c cluster) field(r ref, path ...any) any {
	value, _ := lookup(c.read(r).Object, fieldpath.MakePathOrDie(path...))
	return value
}

func (c cluster) patch(r ref, manager, patch string, subresource ...string) {
	api := must(c.locate(c.t.Context(), &r))
	options := metav1.PatchOptions{FieldManager: manager}
	must(api.Patch(c.t.Context(), r.Name, types.StrategicMergePatchType, []byte(patch), options, subresource...))
}

// create does what a first client-side `kubectl apply` does.
func (c cluster) create(manifest string) {
	for _, o := range must(templates.Parse([]byte(manifest))) {
		r := refOf(o)
		assign(o.Object, fieldpath.MakePathOrDie("metadata", "annotations", lastApplied), string(must(o.MarshalJSON())))
		api := must(c.locate(c.t.Context(), &r))
		must(api.Create(c.t.Context(), o, metav1.CreateOptions{FieldManager: "kubectl-client-side-apply"}))
	}
}
