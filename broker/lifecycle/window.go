package lifecycle

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/params"
	"github.com/epoq-broker/epoq/templates/record"
	"github.com/epoq-broker/epoq/templates/service"
)

const windowKey = "maintenanceWindow"

// checkWindow judges the parameter maintenanceWindow of a request. before are the instance's
// parameters, and all those once merged.
func checkWindow(svc *service.Service, sent, before, all map[string]any, now time.Time) error {
	switch {
	case sent[windowKey] == nil, reflect.DeepEqual(before[windowKey], all[windowKey]):
		return nil // one that is stored never blocks another change, nor its own removal
	case svc.WindowBounds == nil:
		return fmt.Errorf("parameters.%s cannot be set for this service, whose operator chooses when to upgrade", windowKey)
	}
	window, err := WindowOf(all)
	if err != nil {
		return err
	}
	if err := svc.WindowBounds.Check(window); err != nil {
		return fmt.Errorf("parameters.%s.%w", windowKey, err)
	}
	if err := record.CheckCronDays(window.Cron, now); err != nil {
		return fmt.Errorf("parameters.%s.cron %w", windowKey, err)
	}
	return nil
}

// WindowOf returns the window in an instance's parameters, or the zero Window.
// It checks only the parameter's shape.
func WindowOf(parameters map[string]any) (record.Window, error) {
	if parameters[windowKey] == nil {
		return record.Window{}, nil
	}
	object, _ := parameters[windowKey].(map[string]any)
	cron, _ := object["cron"].(string)
	text, _ := object["length"].(string)
	if text == "" || cron == "" || len(object) != 2 {
		return record.Window{}, errors.New("parameters." + windowKey + ` must have the keys cron and length, as in {"cron": "CRON_TZ=Europe/Paris 0 2 * * SAT", "length": "4h"}`)
	}
	window := record.Window{Cron: cron}
	if err := window.Length.Set(text); err != nil || window.Length <= 0 {
		return record.Window{}, errors.New("parameters." + windowKey + ".length must be a positive duration with its unit, such as 90m, 4h or 2d")
	}
	return window, nil
}

// WithoutWindow returns the other parameters.
func WithoutWindow(parameters map[string]any) map[string]any {
	return params.Merge(parameters, map[string]any{windowKey: nil})
}

// withWindowOf returns v with the window that some parameters have.
func withWindowOf(v record.Values, parameters map[string]any) record.Values {
	if !v.Epoq.IsZero() {
		patch := map[string]any{windowKey: parameters[windowKey]} // a window always has both its keys
		setParameters(&v, params.Merge(v.Parameters, patch), params.Merge(given(v), patch))
	}
	return v
}

// putWindow gives all of a record's values the window of some parameters, since no machine runs
// with one. coab-vars.yml gets it with the next deploy.
func putWindow(rec *record.Record, parameters map[string]any) {
	rec.EditValues(func(v *record.Values) { *v = withWindowOf(*v, parameters) })
}
