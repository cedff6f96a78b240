package kube

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilio "k8s.io/utils/io"

	"rke/internal/pure/machine"
)

const maxReleaseSize = 64 << 20

type helmChart struct{ Name, Version, KubeVersion string }

// HelmReleases lists the deployed releases whose chart has a kubeVersion, or cannot be read.
func (c *Client) HelmReleases(ctx context.Context) ([]machine.HelmRelease, error) {
	var releases []machine.HelmRelease
	options := metav1.ListOptions{
		LabelSelector: "owner=helm,status=deployed", FieldSelector: "type=helm.sh/release.v1", Limit: 25,
	}
	list := c.api.CoreV1().Secrets(metav1.NamespaceAll).List
	err := eachPage(ctx, list, options, func(page *corev1.SecretList) error {
		for _, secret := range page.Items {
			if chart, err := chartOf(secret.Data["release"]); err != nil || chart.KubeVersion != "" {
				releases = append(releases, machine.HelmRelease{
					Name: secret.Namespace + "/" + secret.Labels["name"], Chart: chart.Name + " " + chart.Version,
					KubeVersion: chart.KubeVersion, Unreadable: err != nil,
				})
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("listing Helm releases: %w", err)
	}
	slices.SortFunc(releases, func(a, b machine.HelmRelease) int { return cmp.Compare(a.Name, b.Name) })
	return releases, nil
}

// chartOf reads Helm's record of a release: JSON, usually gzipped, in base64.
func chartOf(release []byte) (helmChart, error) {
	data, err := base64.StdEncoding.AppendDecode(nil, release)
	if err != nil {
		return helmChart{}, err
	}
	if bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		unzipped, err := gzip.NewReader(bytes.NewReader(data))
		if err == nil {
			data, err = utilio.ReadAtMost(unzipped, maxReleaseSize+1)
		}
		if err != nil {
			return helmChart{}, err
		}
	}
	var record struct{ Chart struct{ Metadata helmChart } }
	err = json.Unmarshal(data, &record)
	return record.Chart.Metadata, err
}
