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
