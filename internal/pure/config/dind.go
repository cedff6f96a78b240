package config

// DindImage is the image of the nodes of a --dind cluster.
func (c *Cluster) DindImage() string { return c.image("", "docker.io/library/docker:28.5.2-dind") }
