package kube

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestFlannelsChoiceOfAddress(t *testing.T) {
	hostIP := &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.hostIP"}}
	flannel, canal := corev1.EnvVar{Name: "NODE_IP", ValueFrom: hostIP}, corev1.EnvVar{Name: "FLANNELD_IFACE"}
	canal.ValueFrom = hostIP
	for name, c := range map[string]struct {
		args []string
		env  corev1.EnvVar
		want bool
	}{
		"our flannel":         {[]string{"--ip-masq", "--iface=$(NODE_IP)"}, flannel, true},
		"our Canal":           {[]string{"--ip-masq"}, canal, true},
		"the default route":   {nil, flannel, false},
		"another interface":   {[]string{"--iface=eth1"}, flannel, false},
		"one that goes first": {[]string{"--iface", "eth1", "--iface=$(NODE_IP)"}, flannel, false},
		"a public address":    {[]string{"--public-ip=192.0.2.1"}, canal, false},
		"Canal on eth1":       {nil, corev1.EnvVar{Name: "FLANNELD_IFACE", Value: "eth1"}, false},
	} {
		container := corev1.Container{Name: "kube-flannel", Args: c.args, Env: []corev1.EnvVar{c.env}}
		if got := announcesNodeIP(container); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
