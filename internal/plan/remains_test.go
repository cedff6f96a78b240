package plan_test

import (
	"testing"

	"rke/internal/plan"
)

// A rotation is what a restore of an older snapshot advises, before anyone has looked at the result.
func TestARotationErasesNothingThatARestoreSpared(t *testing.T) {
	t.Parallel()
	o := withCluster(t, three)
	o.file.nodes = []string{"n1:ecw", "n2:ecw", "n3:cw"}
	o.restoreOnPurpose()
	o.mustFinish(faults{})
	o.request = plan.Request{Rotation: &plan.Rotation{CA: true}, OnlyRotates: true}
	if o.mustFinish(faults{}); !o.server("n3").remains.SetAside {
		o.fail("the data from before the restore is gone")
	}
	o.request = plan.Request{}
	o.mustFinish(faults{})
	o.mustHoldNoRemains("n3")
}
