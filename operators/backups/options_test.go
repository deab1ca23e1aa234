package backups

import (
	"errors"
	"strings"
	"testing"

	"filippo.io/age"
)

func TestKeysAsPeoplePasteThem(t *testing.T) {
	t.Parallel()
	f := newDirectory(t)
	key, other := f.options.Keys[0], newKey(t)
	b := f.take("i1", night, dump)
	file := "# created: 2027-01-01T00:00:00Z\n# public key: age1abc\n" + key + "\n"
	for name, text := range map[string]string{
		"with spaces":    "  " + key + " \n\n",
		"a file":         file,
		"from Windows":   "\ufeff" + strings.ReplaceAll(file, "\n", "\r\n"),
		"folded by YAML": strings.ReplaceAll(file, "\n", " "),
		"with a remark":  key + " # since 2027",
		"second of two":  other + "\n" + file,
	} {
		if _, err := f.withKeys(text).Get(t.Context(), "i1", b.ID); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	_, err := f.withKeys("# "+key+"\n"+other).Get(t.Context(), "i1", b.ID)
	wantKind(t, err, ErrWrongKey)

	postQuantum, err := age.GenerateHybridIdentity()
	must(t, err)
	f.Catalog = f.withKeys(postQuantum.String(), key)
	f.wantListed(f.take("i1", night.Add(day), dump), b)
}

func TestWrongOptionsAreNamedAndShowNoSecret(t *testing.T) {
	t.Parallel()
	identity, err := age.GenerateHybridIdentity()
	must(t, err)
	key := identity.String()
	for _, c := range []struct {
		option, says string
		change       func(*Options)
	}{
		{"keys", "age-keygen", func(o *Options) { o.Keys = nil }},
		{"keys[0]", "age-keygen", func(o *Options) { o.Keys[0] = "" }},
		{"keys[0]", "age-keygen", func(o *Options) { o.Keys[0] = "hunter2" }},
		{"keys[0]", "public key", func(o *Options) { o.Keys[0] = identity.Recipient().String() }},
		{"keys[1]", "cut short", func(o *Options) { o.Keys = append(o.Keys, key[:len(key)-1]) }},
		{"store.url", "required", func(o *Options) { o.Store = StoreOptions{} }},
		{"store.url", "s3://", func(o *Options) { o.Store.URL = "/var/backups" }},
		{"store.url", "s3://", func(o *Options) { o.Store.URL = "s3://a:hunter2/%zz@bucket" }},
		{"store.url", "s3://", func(o *Options) { o.Store.URL = "s3:///prefix" }},
		{"store.url", "access_key", func(o *Options) { o.Store.URL = "s3://a:hunter2@bucket" }},
		{"store.url", "%3F", func(o *Options) { o.Store.URL = "s3://bucket?secret=hunter2" }},
		{"store.url", "three slashes", func(o *Options) { o.Store = StoreOptions{URL: "file://var/backups"} }},
		{"store", "directory", func(o *Options) { o.Store.URL = "file:///var/backups" }},
		{"store", "secret_key", func(o *Options) { o.Store.AccessKey = "" }},
		{"store.endpoint", "https://", func(o *Options) { o.Store.Endpoint = "" }},
		{"store.endpoint", "no path", func(o *Options) { o.Store.Endpoint = "https://127.0.0.1/bucket" }},
		{"store.endpoint", "https://", func(o *Options) { o.Store.Endpoint = "https://a:hunter2@127.0.0.1" }},
		{"store.ca_cert", "PEM", func(o *Options) { o.Store.CACert = "hunter2" }},
		{"store.ca_cert", "https://", func(o *Options) { o.Store.CACert, o.Store.Endpoint = "x", "http://127.0.0.1" }},
	} {
		options := Options{Store: StoreOptions{URL: "s3://bucket", Endpoint: "127.0.0.1", AccessKey: "a", SecretKey: "hunter2"}, Keys: []string{key}}
		c.change(&options)
		_, err := Open(options)
		wrong, _ := errors.AsType[optionError](err)
		if option, problem := wrong.Option(); option != c.option || !strings.Contains(problem, c.says) {
			t.Errorf("got %v, want %q about %s", err, c.says, c.option)
		}
		if strings.Contains(wrong.Error(), "hunter2") || strings.Contains(wrong.Error(), key[20:40]) {
			t.Errorf("shows a secret: %v", err)
		}
	}
}
