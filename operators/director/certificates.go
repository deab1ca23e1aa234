package director

import (
	"context"
	"time"
)

// A Certificate is the version of a variable that a deployment runs with.
type Certificate struct {
	Name string    `json:"name"` // its path in CredHub
	Ends time.Time `json:"expiry_date"`
}

// Certificates returns those of a deployment's last deploy that succeeded. The director
// reads each of its variables from CredHub, with no task. If no deploy has succeeded, it fails.
func (c *Client) Certificates(ctx context.Context, deployment string) (certificates []Certificate, err error) {
	defer func() { err = while(err, "list the certificates of %q", deployment) }()
	name, err := segment(deployment)
	if err != nil {
		return nil, err
	}
	return readPath[[]Certificate](ctx, c, "/deployments/"+name+"/certificate_expiry")
}
