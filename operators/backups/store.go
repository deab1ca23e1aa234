package backups

import (
	"context"
	"io"
	"net/url"
	"time"
)

// StoreOptions says where backups are kept.
type StoreOptions struct {
	// URL is s3://bucket/prefix or file:///directory. The other fields are for S3.
	URL string
	// Endpoint is the server's URL, or its host for HTTPS.
	Endpoint  string
	Region    string
	AccessKey string
	SecretKey string
	// CACert is PEM, and is trusted beside the system's authorities.
	CACert string
}

// A store holds objects under keys with slashes. A folder is the start of a key, up to and with a slash.
type store interface {
	// put stores what write writes. The object appears whole, or not at all.
	put(ctx context.Context, key string, write func(io.Writer) error) error
	// get fails with errNoObject only if the store is there and the object is not.
	get(ctx context.Context, key string) (io.ReadCloser, error)
	// folders returns the names of the top folders.
	folders(ctx context.Context) ([]string, error)
	// list returns the objects at any depth under a folder. With an error, it returns those found before it.
	list(ctx context.Context, folder string) ([]object, error)
	// unfinished returns what puts under a folder have written, if they still run or were killed.
	unfinished(ctx context.Context, folder string) ([]object, error)
	// remove removes an object, finished or not. One that is gone already is no error.
	remove(ctx context.Context, o object) error
}

type object struct {
	key      string
	size     int64
	modified time.Time // by the store's clock
	uploadID string    // of an unfinished object in S3
}

func openStore(options StoreOptions) (store, error) {
	// No error repeats the URL, as people put passwords into URLs.
	malformed := badOption("store.url", "must be s3://bucket/prefix or file:///directory")
	location, err := url.Parse(options.URL)
	if err != nil {
		return nil, malformed
	}
	if location.User != nil {
		return nil, badOption("store.url", "has a login: give it as access_key and secret_key")
	}
	if location.RawQuery != "" || location.Fragment != "" {
		return nil, badOption("store.url", "has a ? or a #: in a name, write them as %3F and %23")
	}
	switch location.Scheme {
	case "file":
		return openDirectory(location, options)
	case "s3":
		return openBucket(location, options)
	}
	return nil, malformed
}
