package templates

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"
)

// A Binding is the record of a binding made from a service's credentials
// template. It holds neither credentials nor parameters.
type Binding struct {
	BindingID  string    `json:"binding_id"`
	InstanceID string    `json:"instance_id"`
	Created    time.Time `json:"created"`
	// Request is a digest of the request, by which a repeat is known.
	Request string `json:"request"`
	// CredHubRef names the copy of the credentials that Actor may read, if the
	// binding returns a reference.
	CredHubRef string `json:"credhub_ref,omitempty"`
	Actor      string `json:"actor,omitempty"`
}

type bindingFile struct {
	Format int `json:"format"`
	*Binding
}

func bindingsOf(instanceID string) string { return bindingsDir + "/" + sharded(instanceID) }

func bindingPath(instanceID, bindingID string) string {
	return bindingsOf(instanceID) + "/" + fileName(bindingID) + ".json"
}

// Binding returns the record of a binding, or nil when there is none.
func (r *Reader) Binding(templates fs.FS, instanceID, bindingID string) (*Binding, error) {
	return bindingAt(templates, bindingPath(instanceID, bindingID))
}

// Bindings returns the records of an instance's bindings, oldest first. Those that
// cannot be read are left out and named in the error, so use the result in any case.
func (r *Reader) Bindings(templates fs.FS, instanceID string) ([]*Binding, error) {
	dir := bindingsOf(instanceID)
	files, err := list(templates, dir)
	var bindings []*Binding
	for _, file := range files {
		if !strings.HasSuffix(file.Name(), ".json") {
			continue
		}
		binding, unreadable := bindingAt(templates, dir+"/"+file.Name())
		if err = errors.Join(err, unreadable); binding != nil {
			bindings = append(bindings, binding)
		}
	}
	slices.SortStableFunc(bindings, func(a, b *Binding) int { return a.Created.Compare(b.Created) })
	return bindings, err
}

func bindingAt(templates fs.FS, path string) (*Binding, error) {
	data, err := fs.ReadFile(templates, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	binding := &Binding{}
	if err == nil {
		err = readJSON(data, &bindingFile{Binding: binding})
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return binding, nil
}

// PutBinding writes a binding's record.
func (e *Edits) PutBinding(binding *Binding) error {
	return e.writeJSON(bindingPath(binding.InstanceID, binding.BindingID), bindingFile{format, binding})
}

// RemoveBinding removes a binding's record.
func (e *Edits) RemoveBinding(instanceID, bindingID string) {
	e.Remove = append(e.Remove, bindingPath(instanceID, bindingID))
}
