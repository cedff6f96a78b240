package rke1

import (
	"context"
	"time"

	"rke/internal/plan"
	"rke/internal/pure/record"
	"rke/pki"
)

const stateTimeout = 10 * time.Second

// StateFile reads RKE1's copy through the API, with the keys that lie on a control plane host.
func (i *Inspector) StateFile(ctx context.Context, h *plan.Host) ([]byte, error) {
	pairs := h.KeyPairs()
	// Without the CA's key, RKE1's shared node identity may read every Secret.
	pairs[pki.AdminName] = pairs["kube-node"]
	keys, err := pki.FromPairs(pairs)
	if err != nil {
		return nil, err
	}
	identity, err := keys.APIClient(time.Now())
	if err != nil {
		return nil, err
	}
	client, err := i.Fleet.Get(h.Node.Address).OpenAPI(identity)
	if err != nil {
		return nil, err
	}
	defer func() { _ = client.Close() }()
	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	content, err := client.RKE1State(ctx)
	if err == nil {
		_, err = record.Decode(content)
	}
	return content, err
}
