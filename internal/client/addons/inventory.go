package addons

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"

	"rke/templates"
)

const (
	inventoryKey = "objects"
	baselinesKey = "baselines"
)

type inventory struct {
	refs      []ref
	baselines map[string]baseline // by ref.id
}

// inventoryOf is the ConfigMap that names what was applied, so that what is dropped later can be found.
func inventoryOf(addon templates.Addon) ref {
	return ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: systemNamespace, Name: "rke-inventory-" + addon.Name}
}

func (c *Client) readInventory(ctx context.Context, addon templates.Addon) (read inventory, found bool, err error) {
	where := inventoryOf(addon)
	data, found, err := c.readConfigMap(ctx, where.Name)
	if !found {
		return read, false, err
	}
	err = json.Unmarshal([]byte(data[inventoryKey]), &read.refs)
	if text := data[baselinesKey]; err == nil && text != "" {
		err = json.Unmarshal([]byte(text), &read.baselines)
	}
	if err != nil {
		return read, false, fmt.Errorf("%s is damaged (%w): delete it and run `rke up` again", where, err)
	}
	return read, true, nil
}

func (c *Client) readConfigMap(ctx context.Context, name string) (data map[string]string, found bool, err error) {
	configMap, err := c.core.ConfigMaps(systemNamespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, fmt.Errorf("reading ConfigMap %s/%s: %w", systemNamespace, name, err)
	}
	return configMap.Data, true, nil
}

// writeInventory makes the inventory name the wanted and the dropped objects of s, and hold its baselines.
func (c *Client) writeInventory(ctx context.Context, addon templates.Addon, s *survey) error {
	refs := append(s.wanted(), s.dropped...)
	if slices.Equal(refs, s.recorded.refs) && !s.baselinesDiffer() {
		return nil
	}
	data := map[string]string{}
	for key, value := range map[string]any{inventoryKey: refs, baselinesKey: s.baselines} {
		text, err := json.Marshal(value)
		if err != nil {
			return err
		}
		data[key] = string(text)
	}
	where := inventoryOf(addon)
	configMap := corev1apply.ConfigMap(where.Name, where.Namespace).WithData(data)
	err := retryTransient(ctx, func() error {
		_, err := c.core.ConfigMaps(where.Namespace).Apply(ctx, configMap, ownerOf(addon).options())
		return err
	})
	if err != nil {
		return fmt.Errorf("writing %s: %w", where, err)
	}
	s.recorded = inventory{refs, s.baselines}
	return nil
}
