package lifecycle

// A Deployer is the kind of pipeline that deploys the instances, as pipeline.kind spells it.
// The zero value counts as External.
type Deployer string

// The deployers.
const (
	Builtin  Deployer = "builtin"  // Epoq's own pipeline
	External Deployer = "external" // another CI, which deploys the manifests that Epoq renders
	COA      Deployer = "coa"      // renders for itself, and deletes on approval
)
