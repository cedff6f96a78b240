package services

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"rke/internal/pure/machine"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// everything is a node that uses most settings, on the most awkward host.
func everything(t *testing.T) Input {
	t.Helper()
	text, err := os.ReadFile("testdata/everything.yml")
	if err != nil {
		t.Fatal(err)
	}
	in := withRegistries(restricted(inputFor(resolved(t, string(text)), 0)))
	in.Encryption = "ENCRYPTION CONFIG\n"
	return in
}

func TestGolden(t *testing.T) {
	c := resolved(t, threeRoles)
	for name, in := range map[string]Input{
		"controlplane": inputFor(c, mainNode), "worker": inputFor(c, workerOnly), "everything": everything(t),
	} {
		t.Run(name, func(t *testing.T) {
			got, path := describe(components(t, in)), "testdata/"+name+".golden"
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(string(want), got); diff != "" {
				t.Errorf("run with -update if this is meant (-want +got):\n%s", diff)
			}
		})
	}
}

func describe(all map[string]Component) string {
	var out strings.Builder
	list := func(title string, items []string) {
		for _, item := range items {
			if strings.Contains(item, "\n") {
				item = "<script>"
			}
			fmt.Fprintf(&out, "%s %s\n", title, item)
		}
	}
	files := map[string]machine.File{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		component, c := all[name], all[name].Container
		fmt.Fprintf(&out, "== %s\nimage %s\nlabels %v\nuser %q, privileged %t, security %v, stop %s\nprobe %+v\n",
			c.Name, c.Image, c.Labels, c.User, c.Privileged, c.SecurityOpts, c.StopTimeout,
			ProbeOf(component.Container))
		list("run", c.Entrypoint)
		list("arg", c.Args)
		list("env", c.Env)
		list("bind", c.Binds)
		list("reads", slices.Sorted(maps.Keys(component.Files)))
		for _, leaf := range component.Leaves {
			fmt.Fprintf(&out, "leaf %+v, owner %v\n", leaf, component.LeafOwner)
		}
		out.WriteString("\n")
		maps.Copy(files, component.Files)
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintf(&out, "-- %s %o\n%s\n", name, files[name].Mode, files[name].Content)
	}
	return out.String()
}
