package plan

import (
	"fmt"

	"github.com/Masterminds/semver/v3"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

// Helm is what was seen of the releases, which are read only before an upgrade.
type Helm struct {
	Releases []machine.HelmRelease
	// Problem says why they could not be read.
	Problem string
}

const ignoreHelmFlag = "--ignore-helm-kube-version"

// helmConflicts refuses a version under which Helm could no longer upgrade a release or roll it back.
// A chart that excludes the running version too is no worse off afterwards.
func (w *World) helmConflicts() error {
	if !w.UpgradeAhead() || w.Request.IgnoreHelm {
		return nil
	}
	running, wanted := w.Record.Pinned.KubernetesVersion, w.Config.KubernetesVersion
	// Charts limit the minor, and another patch may be the cure for an API that is down.
	v, err := config.ParseVersion(running)
	if err == nil && w.Helm.Problem != "" && v.Minor < w.Config.Version().Minor {
		return fmt.Errorf("cannot tell whether every Helm release allows Kubernetes %s: %s. "+
			"Set kubernetes_version back to %s and mend that first, or add %s",
			wanted, w.Helm.Problem, running, ignoreHelmFlag)
	}
	var lines Problems
	for _, r := range w.Helm.Releases {
		if allows(r, running) && !allows(r, wanted) {
			lines = append(lines, describeRelease(r))
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return Conclude("the upgrade would strand a chart", lines,
		fmt.Sprintf("Upgrade those releases first, since Helm would refuse their charts on %s. "+
			"To go ahead anyway, add %s", wanted, ignoreHelmFlag))
}

// HelmWarnings name the releases that do not stop an upgrade, and may not work after it.
func (w *World) HelmWarnings() (warnings []string) {
	if !w.UpgradeAhead() {
		return nil
	}
	wanted := w.Config.KubernetesVersion
	if w.Helm.Problem != "" {
		warnings = append(warnings, "Helm's releases were not checked: "+w.Helm.Problem)
	}
	for _, r := range w.Helm.Releases {
		if !allows(r, wanted) {
			warnings = append(warnings, "Before "+wanted+": "+describeRelease(r))
		}
	}
	return warnings
}

func describeRelease(r machine.HelmRelease) string {
	if r.Unreadable {
		return "Helm release " + r.Name + ": its record is unreadable, so its chart was not checked"
	}
	return fmt.Sprintf("Helm release %s: chart %s needs Kubernetes %s", r.Name, r.Chart, r.KubeVersion)
}

// allows is false for a constraint that cannot be read, as in Helm.
func allows(r machine.HelmRelease, version string) bool {
	constraint, err := semver.NewConstraint(r.KubeVersion)
	v, versionErr := semver.NewVersion(version)
	return !r.Unreadable && err == nil && versionErr == nil && constraint.Check(v)
}
