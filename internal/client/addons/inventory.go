package addons

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"

	"rke/templates"
)

const inventoryKey = "objects"

// inventoryOf is the ConfigMap that names what was applied, so that what is dropped later can be found.
func inventoryOf(addon templates.Addon) ref {
	return ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: systemNamespace, Name: "rke-inventory-" + addon.Name}
}

func (c *Client) readInventory(ctx context.Context, addon templates.Addon) (refs []ref, found bool, err error) {
	inventory := inventoryOf(addon)
	text, found, err := c.readConfigMap(ctx, inventory.Name, inventoryKey)
	if !found {
		return nil, false, err
	}
	if err := json.Unmarshal([]byte(text), &refs); err != nil {
		return nil, false, fmt.Errorf("%s is damaged (%w): delete it and run `rke up` again", inventory, err)
	}
	return refs, true, nil
}

func (c *Client) readConfigMap(ctx context.Context, name, key string) (text string, found bool, err error) {
	configMap, err := c.core.ConfigMaps(systemNamespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", false, nil
	}
	if err != nil {
		return "", false, fmt.Errorf("reading ConfigMap %s/%s: %w", systemNamespace, name, err)
	}
	return configMap.Data[key], true, nil
}

// writeInventory makes the inventory name the wanted and the dropped objects of s.
func (c *Client) writeInventory(ctx context.Context, addon templates.Addon, s *survey) error {
	refs := append(s.wanted(), s.dropped...)
	if slices.Equal(refs, s.recorded) {
		return nil
	}
	text, err := json.Marshal(refs)
	if err != nil {
		return err
	}
	inventory := inventoryOf(addon)
	configMap := corev1apply.ConfigMap(inventory.Name, inventory.Namespace).
		WithData(map[string]string{inventoryKey: string(text)})
	err = retryTransient(ctx, func() error {
		_, err := c.core.ConfigMaps(inventory.Namespace).Apply(ctx, configMap, ownerOf(addon).options())
		return err
	})
	if err != nil {
		return fmt.Errorf("writing %s: %w", inventory, err)
	}
	s.recorded = refs
	return nil
}
