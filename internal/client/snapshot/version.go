package snapshot

import (
	"path"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"rke/internal/pure/config"
)

// KubeletVersion is the newest version that a Node in the snapshot reports, if any can be read.
// An empty etcdPrefix means /registry.
func (s *Snapshot) KubeletVersion(etcdPrefix string) (newest config.Version, found bool, err error) {
	err = walkCurrent(s.DB, path.Join(keyRoot(etcdPrefix), "minions")+"/", func(r keyValue) {
		var node corev1.Node
		if decode(r.value, &node) != nil {
			return
		}
		if v, err := config.ParseVersion(node.Status.NodeInfo.KubeletVersion); err == nil && v.Compare(newest) > 0 {
			newest, found = v, true
		}
	})
	return newest, found, err
}

// decode reads an object in any of the formats in which an API server stores it.
func decode(value []byte, into runtime.Object) error {
	return runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), value, into)
}
