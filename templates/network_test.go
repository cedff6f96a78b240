package templates

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"rke/internal/pure/config"
)

func offeredPlugins(t *testing.T) []string {
	t.Helper()
	type block struct {
		Properties map[string]block
		Enum       []string
	}
	var schema block
	if err := json.Unmarshal(config.Schema(), &schema); err != nil {
		t.Fatal(err)
	}
	names := schema.Properties["network"].Properties["plugin"].Enum
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

func TestEachPluginAgreesWithItsManifests(t *testing.T) {
	for _, name := range offeredPlugins(t) {
		c := resolved(t, "network: {plugin: "+name+"}")
		if download := config.PluginNamed(name).Download; download != nil {
			for _, v := range config.SupportedVersions() {
				if url, sum := download(v); len(sum) != 64 {
					t.Errorf("%s has no checksum", url)
				}
			}
			continue
		}
		network := must(Render(Input{Cluster: c}))[1]
		distinct := func(images []string) []string { return slices.Compact(slices.Sorted(slices.Values(images))) }
		listed := slices.Collect(maps.Values(c.NetworkImages()))
		if diff := cmp.Diff(distinct(listed), distinct(Images(network))); diff != "" {
			t.Errorf("%s (-listed +rendered):\n%s", name, diff)
		}
		if text := string(must(json.Marshal(network.Objects))); strings.Contains(text, "__") {
			t.Errorf("%s has a placeholder left: %.40s", name, text[strings.Index(text, "__"):])
		}
	}
}

func TestAnAddonThatIsOffRunsNoPods(t *testing.T) {
	const off = "{provider: none}"
	const bare = "network: {plugin: none}\ndns: " + off + "\ningress: " + off + "\nmonitoring: " + off
	for settings, want := range map[string][]string{
		"dns: {nodelocal: {ip_address: 169.254.20.10}}": {Network, DNS, NodeLocal, Metrics, Ingress},
		bare: nil,
	} {
		c := resolved(t, settings)
		running := slices.DeleteFunc(Names(), func(name string) bool { return !RunsPods(c, name) })
		if !slices.Equal(running, want) {
			t.Errorf("with %q these run pods: %v", settings, running)
		}
		for _, addon := range must(Render(Input{Cluster: c})) {
			if hasPods := len(Images(addon)) > 0; hasPods != slices.Contains(want, addon.Name) {
				t.Errorf("with %q, %s has pods: %t", settings, addon.Name, hasPods)
			}
		}
	}
}
