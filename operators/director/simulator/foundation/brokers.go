package foundation

import (
	"maps"
	"net/http"
	"strings"

	"github.com/google/uuid"
)

type broker struct {
	registration
	guid, name    string
	annotations   map[string]string
	synchronizing bool
	hasCatalog    bool
}

type brokerRequest struct {
	Name           string `json:"name"`
	URL            string `json:"url"`
	Authentication *struct {
		Type        string                              `json:"type"`
		Credentials struct{ Username, Password string } `json:"credentials"`
	} `json:"authentication"`
	Metadata struct {
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
}

// over returns a registration with the request's changes.
func (b brokerRequest) over(r registration) registration {
	if b.URL != "" {
		r.url = b.URL
	}
	if b.Authentication != nil {
		r.username, r.password = b.Authentication.Credentials.Username, b.Authentication.Credentials.Password
	}
	return r
}

func (f *Foundation) checkBroker(req brokerRequest, self *broker) *refusal {
	complete := req.Name != "" && req.URL != "" && req.Authentication != nil
	switch {
	case req.URL != "" && !strings.HasPrefix(req.URL, "http://") && !strings.HasPrefix(req.URL, "https://"):
		return unprocessable("Url '" + req.URL + "' must be a valid url")
	case req.Authentication != nil && req.Authentication.Type != "basic":
		return unprocessable("authentication.type must be one of [\"basic\"]")
	case find(f.brokers, func(b *broker) bool { return b != self && b.name == req.Name }) != nil:
		return unprocessable("Name must be unique")
	case self == nil && !complete:
		return unprocessable("Name, url and authentication are required")
	case self != nil && self.synchronizing:
		return unprocessable("Cannot update a broker when other operation is already in progress")
	}
	return nil
}

func (b *broker) describe() object {
	return object{"guid": b.guid, "name": b.name, "url": b.url, "relationships": object{}, "metadata": object{"labels": object{}, "annotations": b.annotations}}
}

func (f *Foundation) listBrokers(w http.ResponseWriter, r *http.Request) {
	writePage(f, w, r, f.brokers, (*broker).describe, map[string]func(*broker) string{"names": func(b *broker) string { return b.name }})
}

// createBroker keeps the registration even if its catalog cannot be read.
func (f *Foundation) createBroker(w http.ResponseWriter, r *http.Request) {
	var req brokerRequest
	if !read(w, r, &req) {
		return
	}
	if refused := f.checkBroker(req, nil); refused != nil {
		refused.write(w)
		return
	}
	b := &broker{registration: req.over(registration{}), guid: uuid.NewString(), name: req.Name, annotations: map[string]string{}, synchronizing: true}
	maps.Copy(b.annotations, req.Metadata.Annotations)
	f.brokers = append(f.brokers, b)
	f.accepted(w, f.enqueue("service_broker.catalog.synchronize", func(j *job) error {
		defer func() { b.synchronizing = false }()
		return f.readCatalog(j, b, b.registration)
	}))
}

// updateBroker reads the catalog only for a request with a URL or a login, and changes nothing if that fails.
func (f *Foundation) updateBroker(w http.ResponseWriter, r *http.Request) {
	var req brokerRequest
	if !read(w, r, &req) {
		return
	}
	b := find(f.brokers, func(b *broker) bool { return b.guid == r.PathValue("guid") })
	if b == nil {
		notFound("Service broker").write(w)
		return
	}
	reads := req.URL != "" || req.Authentication != nil
	if !reads && req.Name == "" {
		maps.Copy(b.annotations, req.Metadata.Annotations)
		reply(w, http.StatusOK, b.describe())
		return
	}
	if refused := f.checkBroker(req, b); refused != nil {
		refused.write(w)
		return
	}
	b.synchronizing = true
	f.accepted(w, f.enqueue("service_broker.update", func(j *job) error {
		defer func() { b.synchronizing = false }()
		if reads {
			if err := f.readCatalog(j, b, req.over(b.registration)); err != nil {
				return err
			}
		}
		if b.registration = req.over(b.registration); req.Name != "" {
			b.name = req.Name
		}
		maps.Copy(b.annotations, req.Metadata.Annotations)
		return nil
	}))
}
