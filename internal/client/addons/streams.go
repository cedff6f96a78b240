package addons

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"rke/templates"
)

const (
	nginxNamespace = "ingress-nginx"
	// servedLabel is set by a switch. A ConfigMap that was left behind without one must open no port.
	servedLabel = "rke.cattle.io/served-by-traefik"
)

// streamTable is the ConfigMap tcp-services or udp-services.
type streamTable struct {
	name    string
	exists  bool
	served  bool
	streams []templates.Stream
}

func (c *Client) readStreams(ctx context.Context, addon templates.Addon) ([]streamTable, error) {
	if addon.Traefik == nil {
		return nil, nil
	}
	tables := []streamTable{{name: "tcp-services"}, {name: "udp-services"}}
	return tables, each([]corev1.Protocol{corev1.ProtocolTCP, corev1.ProtocolUDP},
		func(i int, p corev1.Protocol) error {
			table := &tables[i]
			live, err := c.core.ConfigMaps(nginxNamespace).Get(ctx, table.name, metav1.GetOptions{})
			if apierrors.IsNotFound(err) {
				return nil
			} else if err != nil {
				return fmt.Errorf("reading ConfigMap %s/%s: %w", nginxNamespace, table.name, err)
			}
			table.exists, table.served = true, live.Labels[servedLabel] == "true"
			table.streams = templates.ParseStreams(p, live.Data)
			return each(table.streams, func(j int, _ templates.Stream) error {
				return c.numberPort(ctx,
					&table.streams[j])
			})
		})
}

// numberPort leaves a name that the Service does not have.
func (c *Client) numberPort(ctx context.Context, s *templates.Stream) error {
	if _, err := strconv.Atoi(s.ServicePort); err == nil {
		return nil
	}
	service, err := c.core.Services(s.Namespace).Get(ctx, s.Service, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("reading Service %s/%s: %w", s.Namespace, s.Service, err)
	}
	for _, port := range service.Spec.Ports {
		if port.Name == s.ServicePort && port.Protocol == s.Protocol {
			s.ServicePort = strconv.Itoa(int(port.Port))
		}
	}
	return nil
}

func (s survey) servedStreams(switching bool) (streams []templates.Stream) {
	for _, table := range s.streams {
		if table.served || switching {
			streams = append(streams, table.streams...)
		}
	}
	return streams
}

func (c *Client) markStreamsServed(ctx context.Context, s survey) error {
	return each(s.streams, func(_ int, table streamTable) error {
		if !table.exists || table.served {
			return nil
		}
		_, err := c.core.ConfigMaps(nginxNamespace).Patch(ctx, table.name, types.MergePatchType,
			labelPatch(servedLabel, "true"), metav1.PatchOptions{FieldManager: switchManager})
		return err
	})
}

// labelPatch removes the label if value is nil.
func labelPatch(key string, value any) []byte {
	patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{"labels": map[string]any{key: value}}})
	return patch
}
