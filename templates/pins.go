package templates

import "rke/internal/pure/config"

// Pin is a manifest that is not ours, and so is downloaded.
type Pin struct {
	Addon  string
	URL    string
	SHA256 string
	File   string // the user's copy, if cluster.yml names one
}

// The manifests of v1.13.9 and v1.14.5 differ from this one only in their image and version label.
const (
	nginxURL = "https://raw.githubusercontent.com/kubernetes/ingress-nginx/controller-v1.15.1/" +
		"deploy/static/provider/baremetal/deploy.yaml"
	nginxSHA256 = "16b9b62df45b8ed8f1ecaed0341d583b3360e4b63c41fe00413f6a1fa2f95bec"
)

// Pins lists the downloads that rendering c needs.
func Pins(c *config.Cluster, facts Facts) []Pin {
	var pins []Pin
	if download := config.PluginNamed(c.Network.Plugin).Download; download != nil && !facts.Keep[Network] {
		url, sum := download(c.Version())
		pins = append(pins, Pin{Addon: Network, URL: url, SHA256: sum, File: c.Network.Manifest})
	}
	if c.Ingress.Provider == config.IngressNginx && !facts.Keep[Ingress] {
		pins = append(pins, Pin{Addon: Ingress, URL: nginxURL, SHA256: nginxSHA256, File: c.Ingress.Manifest})
	}
	if c.Ingress.GatewayAPI && !facts.Keep[GatewayAPI] {
		pins = append(pins, gatewayPins()...)
	}
	return pins
}
