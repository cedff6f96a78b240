//go:build soak

package soak

import (
	"archive/zip"
	"io"
	"strings"
	"testing"

	"rke/test/harness"
)

func TestSnapshotOfAClusterThatRKE1Runs(t *testing.T) {
	t.Parallel()
	c := harness.NewRKE1(t, false)
	c.PublishImages(t)
	state := c.ReadFile(t, "cluster.rkestate")

	c.RKE(t, "etcd", "snapshot-save", "--name", "still-rke1")

	zipped := c.Lab.Host(2).ReadFile(t, "/opt/rke/etcd-snapshots/still-rke1.zip")
	archive, err := zip.NewReader(strings.NewReader(zipped), int64(len(zipped)))
	harness.NoError(t, err)
	entry, err := archive.Open("etc/kubernetes/still-rke1.rkestate")
	harness.NoError(t, err)
	inZip, err := io.ReadAll(entry)
	if err != nil || string(inZip) != state || c.ReadFile(t, "cluster.rkestate") != state {
		t.Fatalf("the state in the zip, or the local one, is not RKE1's (%v)", err)
	}

	c.Kubectl(t, "-n", "fixture", "delete", "secret", "secret")
	c.Try(t, "etcd", "snapshot-restore", "--name", "still-rke1").MustFail(t, "add --adopt")
	c.RKE(t, "etcd", "snapshot-restore", "--name", "still-rke1", "--adopt")
	c.Kubectl(t, "-n", "fixture", "get", "secret", "secret")
	c.Lab.CheckEtcd(t, 1, 2, 3)
	c.CheckPodNetwork(t, 1, 2)
}
