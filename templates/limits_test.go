package templates

import (
	"fmt"
	"strings"
	"testing"

	"rke/internal/pure/config"
)

const configMapHead = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"

func pastTheLimits() map[string]struct{ manifest, complaint string } {
	list := func(item string, count int) string { return "[" + strings.Repeat(item+",", count) + "]\n" }
	aliased := configMapHead + "a: &a " + list("x", 1000) + "b: " + list("*a", 300)
	return map[string]struct{ manifest, complaint string }{
		"a long text, often named": {
			configMapHead + "a: &a " + strings.Repeat("x", 1<<20) + "\nb: " + list("*a", 3000), "32 MiB"},
		"aliases of aliases":   {aliased + "c: &c " + list("*a", 30) + "d: " + list("*c", 30), "500000 values"},
		"an alias of itself":   {configMapHead + "a: &a [*a]", "refers to itself"},
		"one dense document":   {configMapHead + "a: " + list("x", 15<<20), "500000 values"},
		"a dense block list":   {configMapHead + "a:\n" + strings.Repeat("-\n", 600_000), "500000 values"},
		"many dense documents": {strings.Repeat(configMapHead+"a: "+list("x", 100_000)+"---\n", 150), "2000000 values"},
		"aliases in each":      {strings.Repeat(aliased+"---\n", 10), "2000000 values"},
		"many empty documents": {strings.Repeat("#\n---\n", 5<<20), "20000 documents"},
	}
}

func TestManifestsPastTheLimitsAreRefused(t *testing.T) {
	for name, test := range pastTheLimits() {
		if _, err := Parse([]byte(test.manifest)); err == nil || !strings.Contains(err.Error(), test.complaint) {
			t.Errorf("%s: got %v, want %q", name, err, test.complaint)
		}
	}
}

func BenchmarkRefusal(b *testing.B) {
	for name, test := range pastTheLimits() {
		b.Run(name, func(b *testing.B) {
			manifest := []byte(test.manifest)
			for b.ReportAllocs(); b.Loop(); {
				_, _ = Parse(manifest)
			}
		})
	}
}

func TestAliasesWithinTheLimitsAreExpanded(t *testing.T) {
	objects, err := Parse([]byte(configMapHead + "base: &base {a: b}\ndata: {<<: *base, c: d}"))
	if err != nil || fmt.Sprint(objects[0].Object["data"]) != "map[a:b c:d]" {
		t.Errorf("got %v and %v", objects, err)
	}
}

func TestManifestsShareOneBudget(t *testing.T) {
	budget := Budget{values: maxValues - 7}
	if _, err := budget.Parse([]byte(configMapHead)); err != nil {
		t.Fatal(err)
	}
	if _, err := budget.Parse([]byte(configMapHead)); err == nil {
		t.Error("the second manifest was read on a spent budget")
	}
}

func withHosts(c *config.Cluster, count int) *config.Cluster {
	c.DNS.Hosts = map[string]string{}
	for i := range count {
		c.DNS.Hosts[fmt.Sprintf("h%d.test", i)] = "192.0.2.1"
	}
	return c
}

func TestACorefileThatNoConfigMapHoldsIsRefused(t *testing.T) {
	c := withHosts(resolved(t, ""), 20_000)
	must(Render(Input{Cluster: c}))
	c.DNS.StubDomains = map[string][]string{"corp.test": {"192.0.2.53"}}
	if _, err := Render(Input{Cluster: c}); err == nil || !strings.Contains(err.Error(), "dns.hosts") {
		t.Errorf("got %v", err)
	}
}

func BenchmarkDNSHosts(b *testing.B) {
	for _, count := range []int{3000, 30_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			c := withHosts(must(config.Local(nil).Resolve(config.Pinned{})), count)
			for b.ReportAllocs(); b.Loop(); {
				must(Render(Input{Cluster: c}))
			}
		})
	}
}
