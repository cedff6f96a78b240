package templates

import (
	"fmt"
	"maps"
	"slices"
)

// gatewayURL is the standard channel of the release that Traefik 3.7 is built on.
const gatewayURL = "https://raw.githubusercontent.com/kubernetes-sigs/gateway-api/v1.5.1/" +
	"config/crd/standard/gateway.networking.k8s.io_%s.yaml"

// gatewayPins are the definitions that Traefik watches. It serves no Gateway while one is missing.
func gatewayPins() (pins []Pin) {
	sums := map[string]string{
		"backendtlspolicies": "9b8818172153d72f9c84032db0be0a4a657277d13f5bbc22226ad9481ff57971",
		"gatewayclasses":     "234ad4b2757ee1b3596a4187bb98df071c5bbdd9e1806f692f2dbf8387e6bef4",
		"gateways":           "7416e8300eb4d8c0a71a23445609075bbacbe8bc80104584b019cfe1ebe77c31",
		"grpcroutes":         "979f4125d44d3df24659ba00d1d04ff8e76c45423193e8aae82dd5810d7827df",
		"httproutes":         "682203b109baecb18d38073a578f7bc2c17d22fe9b0c27bf030850abe014c370",
		"referencegrants":    "a8902c486eed0b7339f5bb8a476ccaba0918eb038048402bdc01cbb69b0fbb51",
		"tlsroutes":          "818e4827c469a40e2527a2851591e656782c50fea8dd44812c900d219da09345",
	}
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		pins = append(pins, Pin{Addon: GatewayAPI, URL: fmt.Sprintf(gatewayURL, name), SHA256: sums[name]})
	}
	return pins
}

func gatewayAPI(m *manifest, in Input) {
	m.add(in.Downloads[GatewayAPI])
	for _, definition := range m.objects {
		delete(definition.Object, "status") // the API server's to write
	}
	m.load("traefik-gateway")
}
