package simulation

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"time"
)

// requestTimeout is Cloud Controller's.
const requestTimeout = time.Minute

// An object is a JSON body that the platform sends.
type object map[string]any

// An answer is the broker's. Its status is 0 if none came.
type answer struct {
	status   int
	timedOut bool
	replica  string

	Error, Description, Operation, State string
	Credentials                          struct{ Password string }
	ID                                   string
	Services                             []struct {
		ID    offering
		Plans []struct {
			Maintenance struct{ Version string } `json:"maintenance_info"`
		}
	}
}

// call sends a request to any replica.
func (p *platform) call(method, path string, body object) (a answer) {
	w, name := p.w, method+" "+path
	way := w.passageOf("platform", brokerHost, name)
	w.sleep(way.there)
	d := w.dice(name, int64(w.now()))
	r := w.anyReplica(d)
	if r == nil {
		return answer{replica: "nobody"}
	}
	a.replica = r.name

	data, err := json.Marshal(body)
	must(err)
	if body == nil {
		data = nil
	}
	process, reply := r.process, httptest.NewRecorder()
	ctx, cancel := context.WithTimeout(process.alive, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "https://"+brokerHost+"/v2/"+path, bytes.NewReader(data))
	must(err)
	request.SetBasicAuth(platformLogin.Username, platformLogin.Password)
	request.Header.Set("X-Broker-API-Version", "2.15")
	request.Header.Set("Content-Type", "application/json")
	w.outside(func() { process.broker.ServeHTTP(reply, request) })
	w.judgeText("an answer", string(withoutCredentials(reply.Body.Bytes())))
	switch {
	case process.alive.Err() != nil, way.lost && d.chance(0.5): // the connection is dropped
	case ctx.Err() != nil, way.lost:
		a.timedOut = true
		w.outside(func() { <-ctx.Done() })
	default:
		w.sleep(way.back)
		a.status = reply.Code
		if reply.Body.Len() > 0 {
			must(json.Unmarshal(reply.Body.Bytes(), &a))
		}
	}
	return a
}

func withoutCredentials(body []byte) []byte {
	before, _, _ := bytes.Cut(body, []byte(`"credentials"`))
	return before
}
