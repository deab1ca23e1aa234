package backups

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

// bucket is a store in S3.
type bucket struct {
	client *minio.Core
	name   string
	prefix string // empty, or ends with a slash
	// chunkSize is the size of a multipart upload's chunk, by its number.
	chunkSize func(number int) int
}

func openBucket(location *url.URL, options StoreOptions) (store, error) {
	if err := s3utils.CheckValidBucketName(location.Host); err != nil {
		return nil, badOption("store.url", "must be s3://bucket/prefix, with the server in endpoint: "+err.Error())
	}
	if options.AccessKey == "" || options.SecretKey == "" {
		return nil, badOption("store", "needs access_key and secret_key")
	}
	endpoint, err := parseEndpoint(options.Endpoint)
	if err != nil {
		return nil, err
	}
	secure := endpoint.Scheme == "https"
	transport, err := newTransport(secure, options.CACert)
	if err != nil {
		return nil, err
	}
	client, err := minio.NewCore(endpoint.Host, &minio.Options{
		Creds:     credentials.NewStaticV4(strings.TrimSpace(options.AccessKey), strings.TrimSpace(options.SecretKey), ""),
		Secure:    secure,
		Transport: transport,
		Region:    options.Region,
	})
	if err != nil {
		return nil, badOption("store.endpoint", err.Error())
	}
	prefix := strings.Trim(location.Path, "/")
	if prefix != "" {
		prefix += "/"
	}
	return &bucket{client: client, name: location.Host, prefix: prefix, chunkSize: chunkSize}, nil
}

func parseEndpoint(text string) (*url.URL, error) {
	malformed := badOption("store.endpoint", "must be the S3 server's URL with no path, such as https://s3.eu-west-1.amazonaws.com")
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	endpoint, err := url.Parse(strings.TrimSuffix(text, "/"))
	if err != nil || endpoint.Host == "" {
		return nil, malformed
	}
	if endpoint.Scheme != "https" && endpoint.Scheme != "http" {
		return nil, malformed
	}
	if *endpoint != (url.URL{Scheme: endpoint.Scheme, Host: endpoint.Host}) {
		return nil, malformed
	}
	return endpoint, nil
}

func newTransport(secure bool, caCert string) (*http.Transport, error) {
	transport, err := minio.DefaultTransport(secure)
	if err != nil || caCert == "" {
		return transport, err
	}
	if !secure {
		return nil, badOption("store.ca_cert", "is for an https:// endpoint")
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, badOption("store.ca_cert", err.Error())
	}
	if !roots.AppendCertsFromPEM([]byte(caCert)) {
		return nil, badOption("store.ca_cert", "holds no certificate in PEM")
	}
	transport.TLSClientConfig.RootCAs = roots
	return transport, nil
}

func (b *bucket) folders(ctx context.Context) ([]string, error) {
	entries, err := b.entries(ctx, minio.ListObjectsOptions{Prefix: b.prefix})
	var names []string
	for _, entry := range entries {
		if name, isFolder := strings.CutSuffix(entry.key, "/"); isFolder {
			names = append(names, name)
		}
	}
	return names, err
}

func (b *bucket) list(ctx context.Context, folder string) ([]object, error) {
	entries, err := b.entries(ctx, minio.ListObjectsOptions{Prefix: b.prefix + folder, Recursive: true})
	var objects []object
	for _, entry := range entries {
		if !strings.HasSuffix(entry.key, "/") { // some servers and consoles keep an object for each folder
			objects = append(objects, entry)
		}
	}
	return objects, err
}

func (b *bucket) entries(ctx context.Context, options minio.ListObjectsOptions) (found []object, err error) {
	for info := range b.client.ListObjectsIter(ctx, b.name, options) {
		if info.Err != nil {
			return found, b.explain(ctx, info.Err)
		}
		found = append(found, object{key: strings.TrimPrefix(info.Key, b.prefix), size: info.Size, modified: info.LastModified})
	}
	return found, ctx.Err() // the client ends a listing in silence when its context ends
}

func (b *bucket) unfinished(ctx context.Context, folder string) (found []object, err error) {
	for upload := range b.client.ListIncompleteUploads(ctx, b.name, b.prefix+folder, true) {
		if upload.Err != nil {
			err = b.explain(ctx, upload.Err)
			continue // the channel must be drained
		}
		found = append(found, object{key: strings.TrimPrefix(upload.Key, b.prefix), uploadID: upload.UploadID})
	}
	if err != nil {
		return nil, err
	}
	return found, ctx.Err()
}

func (b *bucket) remove(ctx context.Context, o object) (err error) {
	if o.uploadID != "" {
		err = b.client.AbortMultipartUpload(ctx, b.name, b.prefix+o.key, o.uploadID)
	} else {
		err = b.client.RemoveObject(ctx, b.name, b.prefix+o.key, minio.RemoveObjectOptions{})
	}
	if isGone(err) {
		return nil
	}
	return b.explain(ctx, err)
}

func isGone(err error) bool {
	code := minio.ToErrorResponse(err).Code
	return code == minio.NoSuchKey || code == minio.NoSuchUpload
}

// explain gives an error of the client its kind.
func (b *bucket) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return fmt.Errorf("waiting for the backup store: %w", ctx.Err())
	}
	answer, answered := errors.AsType[minio.ErrorResponse](err)
	if !answered {
		// Not wrapped: the io.EOF of a cut connection is not the end of anyone's data.
		return fmt.Errorf("%w: %s", ErrUnreachable, err.Error())
	}
	said := fmt.Sprintf("%d %s: %.200q", answer.StatusCode, answer.Code, answer.Message)
	switch {
	case isFull(answer):
		return fmt.Errorf("%w: %s", ErrFull, said)
	case answer.Code == minio.NoSuchBucket:
		return fmt.Errorf("%w: the bucket %s does not exist: create it", ErrUnreachable, b.name)
	case answer.StatusCode == http.StatusUnauthorized, answer.StatusCode == http.StatusForbidden:
		return fmt.Errorf("%w: check access_key, secret_key and the bucket's policy: %s", ErrDenied, said)
	case answer.StatusCode >= http.StatusInternalServerError, answer.StatusCode == http.StatusTooManyRequests:
		return fmt.Errorf("%w: %s", ErrUnreachable, said)
	}
	return fmt.Errorf("the backup store answered %s", said)
}

// isFull knows the status of MinIO, and the codes for a quota, which S3 itself does not have.
func isFull(answer minio.ErrorResponse) bool {
	return answer.StatusCode == http.StatusInsufficientStorage || strings.Contains(answer.Code, "QuotaExceeded")
}
