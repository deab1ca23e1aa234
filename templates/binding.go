package templates

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/epoq-broker/epoq/templates/internal/repofs"
	"github.com/epoq-broker/epoq/templates/record"
)

func bindingsOf(instanceID string) string { return bindingsDir + "/" + repofs.ShardedName(instanceID) }

func bindingPath(instanceID, bindingID string) string {
	return bindingsOf(instanceID) + "/" + repofs.FileName(bindingID) + ".json"
}

// Binding returns the record of a binding, or nil when there is none.
func (r *Reader) Binding(templates fs.FS, instanceID, bindingID string) (*record.Binding, error) {
	binding, _, err := repofs.Parse(templates, bindingPath(instanceID, bindingID), record.ParseBinding)
	return binding, err
}

// Bindings returns the records of an instance's bindings, oldest first. Those that
// cannot be read are left out and named in the error, so use the result in any case.
func (r *Reader) Bindings(templates fs.FS, instanceID string) ([]*record.Binding, error) {
	return readBindings(templates, bindingsOf(instanceID))
}

// PendingBindings returns those of all instances that have a Secret, and are being made or removed. The error is as for Bindings.
func (r *Reader) PendingBindings(templates fs.FS) ([]*record.Binding, error) {
	shards, err := r.pendingBindings.Shards(templates, bindingsDir, func(shard string) (pending []*record.Binding, _ error) {
		dirs, err := repofs.List(templates, shard)
		for _, dir := range dirs {
			bindings, unreadable := readBindings(templates, shard+"/"+dir.Name())
			err = errors.Join(err, unreadable)
			pending = append(pending, slices.DeleteFunc(bindings, func(b *record.Binding) bool { return b.Secret == "" || b.Pending == "" })...)
		}
		return pending, err
	})
	return slices.Concat(shards...), err
}

func readBindings(templates fs.FS, dir string) ([]*record.Binding, error) {
	bindings, err := repofs.ReadAll(templates, dir, func(path string) (*record.Binding, error) {
		binding, _, err := repofs.Parse(templates, path, record.ParseBinding)
		return binding, err
	})
	slices.SortStableFunc(bindings, func(a, b *record.Binding) int { return a.Created.Compare(b.Created) })
	return bindings, err
}

// PutBinding writes a binding's record.
func (e *Edits) PutBinding(binding *record.Binding) error {
	return e.put(bindingPath(binding.InstanceID, binding.BindingID), binding.Encode)
}

// RemoveBinding removes a binding's record.
func (e *Edits) RemoveBinding(instanceID, bindingID string) {
	e.Remove = append(e.Remove, bindingPath(instanceID, bindingID))
}
