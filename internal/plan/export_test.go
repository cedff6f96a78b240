package plan

// Gate names one of the three gates.
type Gate = gate

// The gates.
const (
	OwnershipGate = ownershipGate
	BudgetGate    = budgetGate
	IntentGate    = intentGate
)

// SwitchOff has a gate let everything through.
func (w *World) SwitchOff(g Gate) { w.gateOff = g }

// Count is how many steps of this kind are under way.
func (r *Run) Count(kind Kind) (count int) {
	for _, s := range r.busy {
		if s.Kind == kind {
			count++
		}
	}
	return count
}
