package doctor

import "slices"

// Directors returns the names of the configuration's, and of any other that an instance is on.
func (c *Census) Directors() []string {
	names := c.view.DirectorNames()
	for _, i := range c.Instances {
		if i.Director != "" && !slices.Contains(names, i.Director) {
			names = append(names, i.Director)
		}
	}
	return names
}
