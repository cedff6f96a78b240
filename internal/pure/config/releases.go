package config

// DefaultKubernetes is the version of a new cluster whose file names none.
const DefaultKubernetes = "v1.37.2"

// release is a minor of Kubernetes and what goes with it.
type release struct {
	// kubernetes is the newest patch for which every image is known to exist.
	kubernetes, etcd            Version
	calico                      calicoRelease
	metricsServer, ingressNginx string
}

// releases is oldest first. A new minor needs a row here, and then `make flags`.
var releases = []release{
	{Version{1, 28, 15}, etcd35, calico331, "v0.7.2", "v1.13.9"},
	{Version{1, 29, 15}, etcd35, calico331, "v0.7.2", "v1.13.9"},
	{Version{1, 30, 14}, etcd35, calico331, "v0.7.2", "v1.14.5"},
	{Version{1, 31, 14}, etcd35, calico331, "v0.8.1", "v1.15.1"},
	{Version{1, 32, 13}, etcd35, calico331, "v0.8.1", "v1.15.1"},
	{Version{1, 33, 13}, etcd35, calico331, "v0.8.1", "v1.15.1"},
	{Version{1, 34, 9}, etcd36, calico332, "v0.9.0", "v1.15.1"},
	{Version{1, 35, 6}, etcd36, calico332, "v0.9.0", "v1.15.1"},
	{Version{1, 36, 3}, etcd36, calico332, "v0.9.0", "v1.15.1"},
	{Version{1, 37, 2}, etcd37, calico332, "v0.9.0", "v1.15.1"},
}

var (
	etcd35 = Version{3, 5, 33}
	etcd36 = Version{3, 6, 14}
	etcd37 = Version{3, 7, 1}

	// etcdReleases holds a patch of each minor that is new enough to step to the next minor from.
	etcdReleases = []Version{etcd35, etcd36, etcd37}
	// etcdUpgradeFloor has, by minor, the first patch with the fixes that the next minor relies on.
	etcdUpgradeFloor = map[int]int{5: 32, 6: 11}
)

type calicoRelease struct {
	tag    string
	sha256 map[string]string // by manifest
}

var (
	calico331 = calicoRelease{"v3.31.7", map[string]string{
		"calico.yaml": "d6d8a489a4ed8e5b8efd8b339047b496ca657b55ee2e3618e791507b0a853e8d",
		"canal.yaml":  "f3320f85a4ee78893ad2b60f223a76b4ecc9ba4b0bbdfb2d501f01d69a3fdefb",
	}}
	calico332 = calicoRelease{"v3.32.1", map[string]string{
		"calico.yaml": "a1df919d9721cf667accdc3e72848911b0cb25cfab7d2478ad0c996302c95744",
		"canal.yaml":  "aa58a7b245586a90d75d969b9184326f6218acea7e4951ce2931113cd8e91e39",
	}}
)

// releaseOf gives the row of a version's minor, or the nearest if that is not supported.
func releaseOf(kubernetes Version) release {
	for _, r := range releases {
		if r.kubernetes.Minor >= kubernetes.Minor {
			return r
		}
	}
	return releases[len(releases)-1]
}

// SupportedVersions lists, oldest first, the newest patch of each minor for which every image is known to exist.
func SupportedVersions() []Version {
	versions := make([]Version, len(releases))
	for i, r := range releases {
		versions[i] = r.kubernetes
	}
	return versions
}

// EtcdFor is the etcd that goes with a Kubernetes version.
func EtcdFor(kubernetes Version) Version { return releaseOf(kubernetes).etcd }

// CalicoFor is the release of Calico and Canal that goes with a Kubernetes version.
func CalicoFor(kubernetes Version) string { return releaseOf(kubernetes).calico.tag }
