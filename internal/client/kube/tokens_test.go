package kube

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestWhenAPodHasNewTokens(t *testing.T) {
	for seconds, want := range map[int64]time.Duration{0: 0, 3600: 53 * time.Minute,
		1 << 30: 24*time.Hour + 5*time.Minute} {
		source := corev1.VolumeProjection{}
		if seconds > 0 {
			source.ServiceAccountToken = &corev1.ServiceAccountTokenProjection{ExpirationSeconds: &seconds}
		}
		projected := &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{source}}
		volumes := []corev1.Volume{{}, {VolumeSource: corev1.VolumeSource{Projected: projected}}}
		if got := tokensRenewedWithin(&corev1.Pod{Spec: corev1.PodSpec{Volumes: volumes}}); got != want {
			t.Errorf("a token of %d s is renewed within %s, want %s", seconds, got, want)
		}
	}
}
