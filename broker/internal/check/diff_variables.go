package check

import (
	"errors"

	"github.com/epoq-broker/epoq/operators/manifests"
)

// staleVariables says why the pipeline would refuse to deploy one manifest over another, for their variables' options.
func staleVariables(before, after []byte) (reasons []string) {
	generated, beforeErr := manifests.ReadDeclarations(before)
	wanted, afterErr := manifests.ReadDeclarations(after)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return []string{"the variables cannot be compared: " + err.Error()}
	}
	for _, stale := range wanted.StaleAfter(generated) {
		reasons = append(reasons, "the pipeline refuses the change, as "+stale.String())
	}
	return reasons
}
