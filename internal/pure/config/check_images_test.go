package config

import "testing"

func TestDockerHubIsNoMirror(t *testing.T) {
	for url, want := range map[string]string{
		`""`:              "registry.k8s.io/pause:3.10.2",
		"index.docker.io": "registry.k8s.io/pause:3.10.2",
		"docker.io/team":  "docker.io/team/pause:3.10.2",
	} {
		c, report := Parse([]byte(oneNode + "private_registries: [{url: " + url +
			", user: u, password: p, is_default: true}]"))
		same(t, c.Images().Pause, want)
		same(t, mentions(report.Warnings, 2, "Docker Hub"), url != "docker.io/team")
	}
}
