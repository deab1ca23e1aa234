package lifecycle

// MayBeBuiltAnew reports whether a deploy could make an empty deployment unnoticed:
// a restore has left no manifest of the instance, and the deployer does not look at the director.
func (i Instance) MayBeBuiltAnew(by Deployer) bool {
	if by.MayCheckDirector() || i.Record.Hosted() {
		return false
	}
	return i.Rewind() != NotRewound && !i.Actual.HasManifest
}
