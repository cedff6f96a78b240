// Package backup saves, lists, finds and verifies snapshots, and rebuilds one from etcd's survivors.
package backup

import (
	"errors"
	"io"
	"os"

	"github.com/sirupsen/logrus"

	"rke/internal/client/snapshot"
	"rke/internal/fleet"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/tools/ui"
)

// Store is the snapshots of a cluster that has been observed: on its hosts, in S3 and in local files.
type Store struct {
	World    *plan.World
	Fleet    *fleet.Fleet
	File     *config.Cluster // as read, with nothing resolved
	Log      *logrus.Logger
	Progress *ui.Progress
	// FromOtherCluster lets a snapshot's name stand for a file that another lineage wrote.
	FromOtherCluster bool
	// Identities open encrypted snapshots.
	Identities []snapshot.Identity

	// deletingIn is the bucket of the last FindCopies.
	deletingIn machine.S3
}

func writePrivate(path string, write func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}
