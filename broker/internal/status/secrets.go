package status

import (
	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

// HideSecrets takes the passwords that a record still has in clear out of the texts
// that other programs wrote, perhaps before those passwords counted as secrets.
func (d *Detail) HideSecrets(rec *record.Record, svc *service.Service) {
	texts := []*string{&d.Description, &d.Advice}
	if d.Failure != nil {
		texts = append(texts, &d.Failure.Reason, &d.Failure.Detail)
	}
	for n := range d.Operations {
		texts = append(texts, &d.Operations[n].Description, &d.Operations[n].Detail)
	}
	for n := range d.Runs {
		texts = append(texts, &d.Runs[n].Description)
	}
	for n := range d.Extensions {
		texts = append(texts, &d.Extensions[n].Output)
	}
	for n := range d.Findings {
		texts = append(texts, &d.Findings[n].Problem, &d.Findings[n].Output)
	}
	var secrets record.Redaction
	secrets.AddParameter(params.SecretsInGit(rec, svc))
	for _, text := range texts {
		*text = secrets.Apply(*text)
	}
}
