package simulator

// SetAddresses says which IP addresses the director lists for each VM. Until it is
// called, each has 127.0.0.1. of must not call the simulator.
func (d *Director) SetAddresses(of func(deployment, group string, index int) []string) {
	d.locked(func() { d.addresses = of })
}

func (d *Director) ipsOf(dep *deployment, i *instance) []string {
	if i.vmCID() == "" {
		return []string{}
	}
	if d.addresses == nil {
		return []string{"127.0.0.1"}
	}
	return d.addresses(dep.name, i.group, i.index)
}
