package simulator

// DeleteOrphanedDisks deletes them all, as the director does with each after some days.
func (d *Director) DeleteOrphanedDisks() { d.locked(func() { d.orphans = nil }) }
