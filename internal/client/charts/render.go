package charts

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"sigs.k8s.io/yaml"
)

// workloadKind spares the parsing of definitions, which are most of many a release.
var workloadKind = regexp.MustCompile(`\bkind"?:\s*["']?(Deployment|DaemonSet|StatefulSet)\b`)

func workloadsOf(r *release.Release) []*object {
	return parse(r.Manifest, r.Namespace, workloadKind.MatchString)
}

// parse passes over what is no object: Helm has judged the manifest.
func parse(manifest, namespace string, wanted func(document string) bool) (objects []*object) {
	documents := releaseutil.SplitManifests(manifest)
	for _, key := range slices.Sorted(maps.Keys(documents)) {
		o := &object{}
		if wanted(documents[key]) && yaml.Unmarshal([]byte(documents[key]), o) == nil && o.GetKind() != "" {
			o.SetNamespace(cmp.Or(o.GetNamespace(), namespace))
			objects = append(objects, o)
		}
	}
	return objects
}

// Render gives the objects and hooks that `helm template` would, without the tests.
// With defaults, it leaves the user's values out.
func (c *Chart) Render(ctx context.Context, kubernetes string, defaults bool) ([]*object, error) {
	chart, values, err := c.open(ctx)
	if err != nil {
		return nil, c.redacted(err)
	} else if defaults {
		values = nil
	}
	install := action.NewInstall(action.NewConfiguration())
	install.ReleaseName, install.Namespace, install.DryRunStrategy = c.Name, c.Namespace, action.DryRunClient
	if install.KubeVersion, err = common.ParseKubeVersion(kubernetes); err != nil {
		return nil, err
	}
	result, err := install.RunWithContext(ctx, chart, values)
	rendered, ok := result.(*release.Release)
	if err != nil || !ok {
		return nil, c.redacted(err)
	}
	manifests := []string{rendered.Manifest}
	for _, hook := range rendered.Hooks {
		if !slices.Contains(hook.Events, release.HookTest) {
			manifests = append(manifests, hook.Manifest)
		}
	}
	return parse(strings.Join(manifests, "\n---\n"), c.Namespace, func(string) bool { return true }), nil
}
