package machine

// Archive is what the file of --images holds. Without one, Path is "".
type Archive struct {
	Path string
	// Images are by their names in full.
	Images map[string]ArchivedImage
}

// ArchivedImage is one of them.
type ArchivedImage struct {
	// Digests has that of its manifest for each architecture.
	Digests map[string]string
	Reach   Reach
}

// Reach says where the pods of a chart or a manifest may run. It is "" for rke's own images.
type Reach string

// The reaches.
const (
	OnWorkers  Reach = "workers"
	OnAllNodes Reach = "all"
)
