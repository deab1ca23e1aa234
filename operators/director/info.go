package director

import (
	"context"
	"net/http"
	"time"

	boshdirector "github.com/cloudfoundry/bosh-cli/v7/director"
)

// Info is what a director says about itself.
type Info struct {
	// Name is chosen by the operator, so two directors can share it. It starts the CredHub
	// path of every variable that the director generates. UUID is stored in its database.
	Name, UUID string
	// Date is the director's clock when it answered, to the second. It is zero
	// if the answer had no date.
	Date time.Time
}

// Info asks the director who it is, each time it is called. It needs no login,
// so it does not test the credentials.
func (c *Client) Info(ctx context.Context) (Info, error) {
	in, header, err := c.info(ctx)
	if err != nil {
		return Info{}, while(err, "identify the director")
	}
	return Info{Name: in.Name, UUID: in.UUID, Date: parseDate(header.Get("Date"))}, nil
}

// Clock returns the time by the director's clock, to the second.
func (c *Client) Clock(ctx context.Context) (time.Time, error) {
	info, err := c.Info(ctx)
	if err == nil && info.Date.IsZero() {
		err = unavailable("its answer has no Date header")
	}
	return info.Date, err
}

func (c *Client) info(ctx context.Context) (boshdirector.InfoResp, http.Header, error) {
	d := &doer{ctx: ctx, send: c.send}
	in, err := c.boshClient(d).Info()
	// Any wrong answer is ErrUnavailable. Every login starts here, and a 401 or a
	// 404 must not be reported as the answer to the request that needed the login.
	if d.answered() && (err != nil || in.Auth.Type == "") {
		return in, nil, unavailable("%s/info answered with status %d and no description of a director", c.endpoint, d.response.StatusCode)
	}
	return in, d.response.Header, d.typedError(err)
}

// parseDate reads HTTP's formats and the director's own, which has a numeric
// zone. It returns the zero time for anything else.
func parseDate(header string) time.Time {
	if date, err := http.ParseTime(header); err == nil {
		return date
	}
	date, _ := time.Parse(time.RFC1123Z, header)
	return date.UTC()
}
