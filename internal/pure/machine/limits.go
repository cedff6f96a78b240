package machine

import (
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/cpuset"
)

// The fields of a KubeletConfiguration that take room from pods.
const (
	EvictionHard   = "evictionHard"
	EvictionSoft   = "evictionSoft"
	KubeReserved   = "kubeReserved"
	SystemReserved = "systemReserved"
	ReservedCPUs   = "reservedSystemCPUs" // a list of CPUs, and not a block
)

// Limit is one eviction threshold or reserve, such as {EvictionHard, "nodefs.available"}.
type Limit struct{ Field, Name string }

func (l Limit) String() string { return l.Field + " " + l.Name }

// IsThreshold is false for a reserve.
func (l Limit) IsThreshold() bool { return l.Field == EvictionHard || l.Field == EvictionSoft }

// CPUSet stands for the field ReservedCPUs.
var CPUSet = Limit{ReservedCPUs, "cpu"}

// Takes is how much of the whole the limit keeps from pods at this value.
func (l Limit) Takes(value string, whole float64) float64 {
	if l == CPUSet {
		cpus, _ := cpuset.Parse(value)
		return float64(cpus.Size())
	}
	amount, _ := Amount(value, whole)
	return amount
}

// Limits has a quantity or a percentage for each.
type Limits map[Limit]string

// Amount reads a quantity, or a percentage of whole. To the kubelet, 100% means no threshold.
func Amount(text string, whole float64) (amount float64, valid bool) {
	if number, isShare := strings.CutSuffix(text, "%"); isShare && text != "100%" {
		share, err := strconv.ParseFloat(number, 64)
		return whole * share / 100, err == nil && share >= 0 && share <= 100
	} else if isShare {
		return 0, true
	}
	quantity, err := resource.ParseQuantity(text)
	return quantity.AsApproximateFloat64(), err == nil && quantity.Sign() >= 0
}

// Usage is what a kubelet would hold its thresholds against. The room for the images is System.Store.
type Usage struct {
	Memory                     Space
	PodsMemory                 int64 // their working set
	HugePages                  int64 // bytes of Memory that the kubelet does not offer as such
	KubeletDisk, KubeletInodes Space
	StoreInodes                Space
}

// Requests are the sum of what a node's pods ask for, in cores and bytes, by the resource's name.
type Requests map[string]float64
