package snapshot

import (
	"bytes"
	"cmp"
	"path"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"rke/internal/pure/config"
)

// KubeletVersion is the newest version that a Node in the snapshot reports, if any can be read.
// An empty etcdPrefix means /registry.
func (s *Snapshot) KubeletVersion(etcdPrefix string) (newest config.Version, found bool, err error) {
	err = walkCurrent(s.DB, path.Join("/", cmp.Or(etcdPrefix, "/registry"), "minions")+"/", func(r keyValue) {
		var envelope runtime.Unknown
		var node corev1.Node
		message, isProtobuf := bytes.CutPrefix(r.value, []byte("k8s\x00"))
		if !isProtobuf || envelope.Unmarshal(message) != nil || node.Unmarshal(envelope.Raw) != nil {
			return
		}
		if v, err := config.ParseVersion(node.Status.NodeInfo.KubeletVersion); err == nil && v.Compare(newest) > 0 {
			newest, found = v, true
		}
	})
	return newest, found, err
}
