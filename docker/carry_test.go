package docker

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"
	"github.com/google/go-cmp/cmp"

	"rke/internal/pure/machine"
)

func TestWhichImagesAreCopied(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	stock := machine.Stock{Images: imagesByName([]image.Summary{
		{ID: "1", RepoTags: []string{"nginx:1", "mine:1", "unused:1"}, RepoDigests: []string{"nginx" + digest}},
		{ID: "2", RepoTags: []string{"<none>:<none>"}, RepoDigests: []string{"<none>@<none>"}},
	})}
	const mine, nginx = "docker.io/library/mine:1", "docker.io/library/nginx:1"
	named := []string{"docker.io/library/absent:1", mine, nginx, "docker.io/library/nginx" + digest}
	want := []machine.Image{{Name: mine, ID: "1", OnlyHere: true}, {Name: nginx, ID: "1"}}
	if diff := cmp.Diff(want[:1], stock.ToCopy(named)); diff != "" {
		t.Errorf("without the programs (-want +got):\n%s", diff)
	}
	stock.Ctr, stock.Docker = "ctr", "docker"
	if diff := cmp.Diff(want, stock.ToCopy(named)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestProgramsAreFoundBesideContainerdFirst(t *testing.T) {
	files := map[string]string{"opt/docker/ctr": "", "usr/bin/ctr": "", "usr/bin/docker": ""}
	h := newHost(t, files)
	for name := range files {
		h.must(os.Chmod(h.root+"/"+name, 0o700))
	}
	var got machine.Stock
	h.must(h.run(programsScript("/opt/docker/containerd", &got)))
	if diff := cmp.Diff(machine.Stock{Ctr: "/opt/docker/ctr", Docker: "/usr/bin/docker"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestPodsGetTheirHookAndGraceBeforeDaemonSetsStop(t *testing.T) {
	of := func(id, sandbox, grace, hook string) container.Summary {
		labels := map[string]string{
			dockerPodLabel: "container", sandboxLabel: sandbox, graceLabel: grace, preStopLabel: hook,
		}
		return container.Summary{ID: id, Names: []string{"/k8s_" + id}, State: container.StateRunning, Labels: labels}
	}
	got := podStops([]container.Summary{
		of("db", "a", "600", `{"exec":{"command":["flush","all"]}}`), of("web", "b", "30", `{"sleep":{"seconds":5}}`),
		of("driver", "c", "30", ""), of("a", "", "", ""), {ID: "c", Labels: map[string]string{daemonSetLabel: "1"}},
	}, time.Minute)
	want := []podStop{
		{id: "db", grace: time.Minute, command: []string{"flush", "all"}},
		{id: "web", grace: 30 * time.Second, pause: 5 * time.Second},
	}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(podStop{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
