package snapshot

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// AgentStatusFile holds an AgentStatus, in the snapshot directory.
const AgentStatusFile = ".rke-agent-status.json"

// AgentStatus is how a host's scheduled snapshots are going. An error stays until the same job next succeeds.
type AgentStatus struct {
	Lineage     string    `json:"lineage,omitempty"` // empty from an agent that labels no snapshots
	Since       time.Time `json:"since,omitzero"`    // when the lineage's agent first ran on this host
	LastSuccess time.Time `json:"lastSuccess,omitzero"`
	LastName    string    `json:"lastName,omitempty"`
	LastError   string    `json:"lastError,omitempty"`
	LastErrorAt time.Time `json:"lastErrorAt,omitzero"`
	Next        time.Time `json:"next,omitzero"`
	LastUpload  time.Time `json:"lastUpload,omitzero"` // when S3 was last seen to hold every snapshot
	UploadError string    `json:"uploadError,omitempty"`
}

// ReadAgentStatus parses the content of AgentStatusFile.
func ReadAgentStatus(data []byte) (AgentStatus, error) {
	var status AgentStatus
	if err := json.Unmarshal(data, &status); err != nil {
		return AgentStatus{}, fmt.Errorf("the snapshot agent's status file is damaged: %w", err)
	}
	return status, nil
}

// loadStatus carries errors over a restart. A missing or damaged file is simply written anew.
func (a *agent) loadStatus() {
	if data, err := os.ReadFile(filepath.Join(a.Dir, AgentStatusFile)); err == nil {
		a.status, _ = ReadAgentStatus(data)
	}
	if a.status.Lineage != a.Lineage { // the directory outlives a cluster
		a.status = AgentStatus{Lineage: a.Lineage, Since: time.Now()}
	}
	if a.S3 == nil {
		a.status.LastUpload, a.status.UploadError = time.Time{}, ""
	}
}

// updateStatus changes the status file. Failing to is no reason to stop taking snapshots.
func (a *agent) updateStatus(change func(*AgentStatus)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change(&a.status)
	temp := filepath.Join(a.Dir, tempPrefix+"status")
	data, err := json.MarshalIndent(a.status, "", "  ")
	if err == nil {
		err = os.WriteFile(temp, append(data, '\n'), 0o600)
	}
	if err == nil {
		err = os.Rename(temp, filepath.Join(a.Dir, AgentStatusFile))
	}
	if err != nil {
		a.log("cannot write the status file: %v", err)
	}
}
