package rke1

import (
	"strings"
	"testing"

	"rke/internal/pure/config"
)

func TestKeptAddonsPastTheirRange(t *testing.T) {
	canal, nginx := keptProducts()[0], keptProducts()[2]
	for _, test := range []struct {
		product keptProduct
		image   string
		minor   int
		want    string
	}{
		{canal, "", 37, ""},
		{canal, "rancher/mirrored-calico-node:v3.30.2", 35, ""},
		{canal, "rancher/mirrored-calico-node:v3.30.2", 36,
			"Canal 3.30.2 is kept as it is, and is tested only up to Kubernetes 1.35"},
		{canal, "calico/node:v3.30.2@sha256:0123", 36, "Canal 3.30.2 is"},
		{canal, "calico/node@sha256:0123", 32, "is not known to work"},
		{canal, "10.0.0.1:5000/calico/node:latest", 32, "is not known to work"},
		{nginx, "registry.example:5000/rancher/nginx-ingress-controller:nginx-1.12.1-rancher4", 32, ""},
		{nginx, "rancher/nginx-ingress-controller:nginx-1.12.1-rancher4", 33, "up to Kubernetes 1.32"},
	} {
		got := test.product.pastItsRange(test.image, config.Version{Major: 1, Minor: test.minor})
		if !strings.Contains(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("%s on 1.%d: got %q, want %q", test.image, test.minor, got, test.want)
		}
	}
}
