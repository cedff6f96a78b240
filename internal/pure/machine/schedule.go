package machine

import "time"

// ScheduleFile holds a Schedule as JSON, under ConfigDir.
const ScheduleFile = "rke/snapshots.json"

// Schedule is the settings of the snapshot agent. Its paths are those inside the agent's container.
type Schedule struct {
	// Lineage marks the agent's snapshots. Under this key, an agent of an earlier release goes by it too.
	Lineage   string        `json:"clusterId"`
	Node      string        `json:"node"`
	Every     time.Duration `json:"every"`
	Keep      time.Duration `json:"keep"`
	Timeout   time.Duration `json:"timeout"`
	Endpoint  string        `json:"endpoint"`
	CAFile    string        `json:"caFile"`
	CertFile  string        `json:"certFile"`
	KeyFile   string        `json:"keyFile"`
	StateFile string        `json:"stateFile"`
	Dir       string        `json:"dir"`
	S3        *S3           `json:"s3,omitempty"`
	EncryptTo []string      `json:"encryptTo,omitempty"`
}

// S3 names a place for snapshots. Without keys, the host's instance role is used.
type S3 struct {
	Endpoint  string `json:"endpoint"`
	Bucket    string `json:"bucket"`
	Folder    string `json:"folder,omitempty"`
	Region    string `json:"region,omitempty"`
	AccessKey string `json:"accessKey,omitempty"`
	SecretKey string `json:"secretKey,omitempty"`
	CustomCA  string `json:"customCa,omitempty"`
}
