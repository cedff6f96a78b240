package machine

// Addon is how an add-on in the cluster differs from what is wanted. Objects are named "Kind namespace/name".
type Addon struct {
	Missing   []string
	Changed   []string
	Dropped   []string // applied earlier and no longer wanted
	Edited    []string // changed by hand, and kept unless the operator consents
	Conflicts []string // those of Edited where the edit holds back a change to cluster.yml
	Kept      bool     // RKE1 installed it, and it is left running as it is
	NotReady  string   // empty when ready
}
