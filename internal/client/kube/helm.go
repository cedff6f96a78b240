package kube

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/Masterminds/semver/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilio "k8s.io/utils/io"
)

const maxReleaseSize = 64 << 20

type helmChart struct{ Name, Version, KubeVersion string }

// HelmConflicts describes each deployed Helm release whose chart does not allow this Kubernetes version,
// or that cannot be checked.
func (c *Client) HelmConflicts(ctx context.Context, version string) ([]string, error) {
	target, err := semver.NewVersion(version)
	if err != nil {
		return nil, fmt.Errorf("%q is not a Kubernetes version: %w", version, err)
	}
	var conflicts []string
	options := metav1.ListOptions{
		LabelSelector: "owner=helm,status=deployed", FieldSelector: "type=helm.sh/release.v1", Limit: 25,
	}
	err = eachPage(ctx, c.api.CoreV1().Secrets(metav1.NamespaceAll).List, options, func(page *corev1.SecretList) error {
		for _, secret := range page.Items {
			if conflict := helmConflict(secret.Data["release"], target); conflict != "" {
				conflicts = append(conflicts, secret.Namespace+"/"+secret.Labels["name"]+": "+conflict)
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("listing Helm releases: %w", err)
	}
	slices.Sort(conflicts)
	return conflicts, nil
}

func helmConflict(release []byte, target *semver.Version) string {
	chart, err := chartOf(release)
	if err != nil {
		return "its record is unreadable, so its chart was not checked"
	}
	if chart.KubeVersion == "" {
		return ""
	}
	if allowed, err := semver.NewConstraint(chart.KubeVersion); err == nil && allowed.Check(target) {
		return ""
	}
	return fmt.Sprintf("chart %s %s needs Kubernetes %s", chart.Name, chart.Version, chart.KubeVersion)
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
