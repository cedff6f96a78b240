package machine

// HelmRelease is a deployed release whose chart limits the version of Kubernetes, or may.
type HelmRelease struct {
	Name  string // namespace/name
	Chart string // with its version
	// KubeVersion is the chart's constraint.
	KubeVersion string
	Unreadable  bool
}
