package simulator

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"reflect"
	"strings"
)

// generateAll settles on a version of each variable that a manifest declares.
func (r *resolver) generateAll(manifest object, stemcellChange bool) error {
	defaultMode := "no-overwrite"
	if features, _ := manifest["features"].(object); features["converge_variables"] == true {
		defaultMode = "converge"
	}
	for _, variable := range items(manifest, "variables") {
		if err := required(variable, "name", "type"); err != nil {
			return err
		}
		name := text(variable, "name")
		if !variableName.MatchString(name) {
			return badName(name)
		}
		path := r.path(name)
		if previous, held := r.previous[credentialKey(path)]; held && !takesNewest(variable, stemcellChange) {
			r.read[credentialKey(path)] = previous
			continue
		}
		if err := r.generate(path, variable, cmp.Or(text(variable, "update_mode"), defaultMode)); err != nil {
			return err
		}
		r.use(path)
	}
	return nil
}

func takesNewest(variable object, stemcellChange bool) bool {
	update, _ := variable["update"].(object)
	switch text(update, "strategy") {
	case "", "on-deploy":
		return true
	case "on-stemcell-change":
		return stemcellChange
	}
	return false
}

// keeps reports whether CredHub answers a request to generate with the value that it has.
func (r *resolver) keeps(existing Credential, options object, mode string) bool {
	if mode != "converge" {
		return mode != "overwrite"
	}
	if existing.options == nil { // it was set, not generated
		return false
	}
	if name := text(options, "ca"); name != "" && r.director.credentials[credentialKey(r.path(name))].certificate != existing.issuer {
		return false
	}
	return reflect.DeepEqual(existing.options, compared(options))
}

// compared returns the options that "converge" looks at.
func compared(options object) object {
	kept := object{}
	maps.Copy(kept, options)
	delete(kept, "duration")
	return kept
}

func (r *resolver) generate(path string, variable object, mode string) error {
	kind := text(variable, "type")
	options, _ := variable["options"].(object)
	if existing, exists := r.director.credentials[credentialKey(path)]; exists && r.keeps(existing, options, mode) {
		return nil
	}
	credential := Credential{Name: path, Type: kind, options: compared(options)}
	var err error
	switch kind {
	case "password":
		credential.Value = password(options)
	case "user":
		username := text(options, "username")
		if username == "" {
			username = strings.ToLower(rand.Text()[:20])
		}
		credential.Value = object{"username": username, "password": password(options), "password_hash": "$6$" + rand.Text()}
	case "certificate":
		credential.Value, credential.certificate, err = r.certificate(options)
		credential.issuer = r.director.credentials[credentialKey(r.path(text(options, "ca")))].certificate
	case "rsa", "ssh":
		credential.Value = object{"public_key": "simulated " + rand.Text(), "private_key": "simulated " + rand.Text()}
	default:
		err = fmt.Errorf("the type '%s' cannot be generated", kind)
	}
	if err != nil {
		return fail(codeVariableGeneration, "Config Server failed to generate value for '%s' with type '%s'. HTTP Code '400', Error: '%v'", path, kind, err)
	}
	r.director.store(credential)
	return nil
}

func password(options object) string {
	length, _ := options["length"].(int)
	if length < 4 || length > 200 {
		length = 30
	}
	var random strings.Builder
	for random.Len() < length {
		random.WriteString(rand.Text())
	}
	return random.String()[:length]
}

func (r *resolver) certificate(options object) (object, *certificate, error) {
	var issuer *certificate
	if name := text(options, "ca"); name != "" {
		ca, exists := r.director.credentials[credentialKey(r.path(name))]
		if !exists {
			return nil, nil, fmt.Errorf("the CA '%s' does not exist", r.path(name))
		}
		issuer = ca.certificate // nil for a CA that was set, not generated
	}
	var hosts []string
	names, _ := options["alternative_names"].([]any)
	for _, name := range names {
		hosts = append(hosts, fmt.Sprint(name))
	}
	isCA, _ := options["is_ca"].(bool)
	issued, err := issue(issuer, isCA, text(options, "common_name"), hosts...)
	if err != nil {
		return nil, nil, err
	}
	if issuer == nil {
		issuer = &issued
	}
	return object{"ca": issuer.pem, "certificate": issued.pem, "private_key": issued.keyPEM}, &issued, nil
}
