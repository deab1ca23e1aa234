package broker

import (
	"io/fs"

	"github.com/epoq-broker/epoq/broker/internal/check"
	"github.com/epoq-broker/epoq/templates"
)

// Check validates the service files in a copy of the templates repository, and
// renders every plan unless the deployer does that for itself. It needs no Broker.
func Check(repository fs.FS, reader *templates.Reader, deployer Deployer) (Review, error) {
	return check.Check(repository, reader, deployer)
}

// Diff compares the services in two copies of the templates repository. It needs no Broker.
func Diff(base, checkout fs.FS, reader *templates.Reader, deployer Deployer) (Preview, error) {
	return check.Diff(base, checkout, reader, deployer)
}
