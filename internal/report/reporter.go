// Package report says how a cluster is and what a run would do. It changes nothing of the cluster.
package report

import (
	"github.com/sirupsen/logrus"

	"rke/internal/backup"
	"rke/internal/fleet"
	"rke/internal/observe"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/rke1"
	"rke/internal/tools/ui"
)

// Reporter asks a cluster that has been observed whatever more a report needs.
type Reporter struct {
	World    *plan.World
	Fleet    *fleet.Fleet
	Observer *observe.Observer
	Backups  *backup.Store
	RKE1     *rke1.Inspector
	File     *config.Cluster // as read, with nothing resolved
	Log      *logrus.Logger
	Progress *ui.Progress
	Version  string // of this rke
}
