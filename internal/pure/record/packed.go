package record

import (
	"bytes"
	"encoding/json"

	"rke/internal/pure/config"
)

// ForSnapshot gives a state file as a snapshot may hold it. RKE1's loses the secrets of its cluster.yml, since either
// program restores with the operator's file. Any other content is returned as it is.
func ForSnapshot(content []byte) []byte {
	var tree map[string]any
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.UseNumber()
	if decoder.Decode(&tree) != nil || tree == nil || tree["formatVersion"] != nil {
		return content
	}
	for _, member := range tree {
		section, _ := member.(map[string]any)
		if settings, ok := section["rkeConfig"].(map[string]any); ok {
			config.RedactStored(settings)
		}
	}
	redacted, _ := json.MarshalIndent(tree, "", "  ") // what was decoded can be encoded
	return redacted
}
