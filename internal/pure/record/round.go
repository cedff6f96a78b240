package record

import "time"

// Round is the progress of `rke maintain`. Hosts are named by address.
type Round struct {
	Began time.Time `json:"began"`
	// Task is a digest of the flags, since the command may hold a secret.
	Task string `json:"task"`
	// Left are the hosts that are not back in service yet.
	Left []string `json:"left"`
	// Boots has those of them on which the command has succeeded, each with the boot in which it did.
	Boots map[string]string `json:"boots,omitempty"`
	Done  int               `json:"done"`
}
