package encryption

// InClear lists the resources that the stage rewrites without encryption.
func (s Stage) InClear() (resources []string) {
	r, err := parse(s.Config)
	for _, pattern := range s.Rewrite {
		if err == nil && r.keys(pattern)[0].kind == identity {
			resources = append(resources, pattern)
		}
	}
	return resources
}
