//go:build linux && e2e

package e2e

import (
	"testing"

	"rke/test/harness"
)

// Tests of a few minutes or less are left out: they come last, and even out the lanes.
func TestMain(m *testing.M) {
	harness.RunLongestFirst(m,
		TestLifecycle, TestNewRKEOnAnOldCluster, TestDefaultAddonsFromAPrivateRegistry, TestMembersComeAndGo,
		TestSafety, TestSnapshots, TestOperatorsMistakes, TestManySettings,
	)
}
