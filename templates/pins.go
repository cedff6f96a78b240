package templates

import "rke/internal/pure/config"

// Pin is a manifest that is not ours, and so is downloaded.
type Pin struct {
	Addon  string
	URL    string
	SHA256 string
	File   string // the user's copy, if cluster.yml names one
}

// Pins lists the downloads that rendering c needs.
func Pins(c *config.Cluster, facts Facts) []Pin {
	const github = "https://raw.githubusercontent.com/"
	var pins []Pin
	if plugin := c.Network.Plugin; !facts.Keep[Network] && (plugin == config.PluginCanal || plugin == config.PluginCalico) {
		path := config.CalicoFor(c.Version()) + "/manifests/" + plugin + ".yaml"
		pins = append(pins, Pin{Addon: Network, URL: github + "projectcalico/calico/" + path, File: c.Network.Manifest, SHA256: map[string]string{
			"v3.31.7/manifests/calico.yaml": "d6d8a489a4ed8e5b8efd8b339047b496ca657b55ee2e3618e791507b0a853e8d",
			"v3.31.7/manifests/canal.yaml":  "f3320f85a4ee78893ad2b60f223a76b4ecc9ba4b0bbdfb2d501f01d69a3fdefb",
			"v3.32.1/manifests/calico.yaml": "a1df919d9721cf667accdc3e72848911b0cb25cfab7d2478ad0c996302c95744",
			"v3.32.1/manifests/canal.yaml":  "aa58a7b245586a90d75d969b9184326f6218acea7e4951ce2931113cd8e91e39",
		}[path]})
	}
	if !facts.Keep[Ingress] && c.Ingress.Provider == config.IngressNginx {
		// The manifests of v1.13.9 and v1.14.5 differ from this one only in their image and version label.
		pins = append(pins, Pin{Addon: Ingress, File: c.Ingress.Manifest,
			URL:    github + "kubernetes/ingress-nginx/controller-v1.15.1/deploy/static/provider/baremetal/deploy.yaml",
			SHA256: "16b9b62df45b8ed8f1ecaed0341d583b3360e4b63c41fe00413f6a1fa2f95bec"})
	}
	return pins
}
