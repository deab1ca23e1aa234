package backups

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log"
	mathrand "math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"filippo.io/age"
)

var night = time.Date(2027, 1, 1, 3, 0, 0, 0, time.UTC)

// testChunk is the least that S3 takes.
const testChunk = 5 << 20

// A fixture is an empty store with a key.
type fixture struct {
	*testing.T
	*Catalog
	options Options
	// fault, if set, sees each request to S3 first, and returns true if it has answered.
	fault atomic.Pointer[fault]
}

type fault func(w http.ResponseWriter, r *http.Request, server http.Handler) bool

func newDirectory(t *testing.T) *fixture {
	location := url.URL{Scheme: "file", Path: t.TempDir()}
	f := &fixture{T: t, options: Options{Store: StoreOptions{URL: location.String()}, Keys: []string{newKey(t)}}}
	f.Catalog = f.withKeys(f.options.Keys...)
	return f
}

func newBucket(t *testing.T) *fixture {
	f := &fixture{T: t}
	proxy := httptest.NewServer(f.proxyToS3())
	t.Cleanup(proxy.Close)
	f.options = Options{Store: bucketAt(proxy.URL), Keys: []string{newKey(t)}}
	f.Catalog = f.withKeys(f.options.Keys...)
	return f
}

func bucketAt(endpoint string) StoreOptions {
	return StoreOptions{URL: "s3://" + testBucket + "/a prefix/" + rand.Text(), Endpoint: endpoint, AccessKey: testAccessKey, SecretKey: testSecretKey}
}

func (f *fixture) proxyToS3() http.Handler {
	server := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s3Address(f.T)})
	server.ErrorLog = log.New(io.Discard, "", 0)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if answer := f.fault.Load(); answer == nil || !(*answer)(w, r, server) {
			server.ServeHTTP(w, r)
		}
	})
}

func (f *fixture) fail(with fault) { f.fault.Store(&with) }
func (f *fixture) heal()           { f.fault.Store(nil) }

// onBothStores runs a test on a directory and on a real S3 server.
func onBothStores(t *testing.T, test func(f *fixture)) {
	t.Parallel()
	for name, newStore := range map[string]func(*testing.T) *fixture{"directory": newDirectory, "s3": newBucket} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newStore(t))
		})
	}
}

// withKeys opens the same store again, as another process would.
func (f *fixture) withKeys(keys ...string) *Catalog {
	c, err := Open(Options{Store: f.options.Store, Keys: keys})
	must(f.T, err)
	if b, ok := c.store.(*bucket); ok {
		b.chunkSize = func(int) int { return testChunk }
	}
	return c
}

func newKey(t *testing.T) string {
	key, err := age.GenerateX25519Identity() //nolint:staticcheck // the kind that most people have
	must(t, err)
	return key.String()
}

func backupOf(instanceID string, started time.Time) Backup {
	return Backup{
		ID: NewID(started, instanceID), Plan: "small", Version: "1.2.0", Reason: Scheduled, Method: Commands, Started: started,
		Owner: Owner{InstanceID: instanceID, Deployment: "d_1", Service: "postgres", Platform: "cf", Organization: "acme", Space: "prod"},
	}
}

func writing(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}

// noise does not compress.
func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = mathrand.NewChaCha8([32]byte{}).Read(data)
	return data
}

// begin uploads one part, and does not commit.
func (f *fixture) begin(b Backup, data []byte) *Upload {
	f.Helper()
	upload := f.Begin(b)
	must(f.T, upload.Put(f.Context(), Part{Name: "dump"}, writing(data)))
	return upload
}

func (f *fixture) take(instanceID string, started time.Time, data []byte) Backup {
	f.Helper()
	b, err := f.begin(backupOf(instanceID, started), data).Commit(f.Context(), started.Add(time.Minute))
	must(f.T, err)
	return b
}

func (f *fixture) data(b Backup, part Part) ([]byte, error) {
	reader, err := f.Read(f.Context(), b, part)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(reader)
	return data, errors.Join(err, reader.Close())
}

func keyOf(b Backup, name string) string { return escape(b.InstanceID) + "/" + b.ID + "/" + name }

// object returns what the store holds under a key.
func (f *fixture) object(key string) []byte {
	f.Helper()
	body, err := f.store.get(f.Context(), key)
	must(f.T, err)
	data, err := io.ReadAll(body)
	must(f.T, errors.Join(err, body.Close()))
	return data
}

func (f *fixture) replace(key string, data []byte) {
	f.Helper()
	must(f.T, f.store.put(f.Context(), key, writing(data)))
}

// wantListed is about the instance i1.
func (f *fixture) wantListed(want ...Backup) {
	f.Helper()
	got, err := f.List(f.Context(), "i1")
	must(f.T, err)
	wantIDs(f.T, got, want...)
}

func (f *fixture) wantNothingIn(folder string) {
	f.Helper()
	left, err := f.everythingIn(f.Context(), folder)
	must(f.T, err)
	if len(left) > 0 {
		f.Errorf("left in the store: %v", left)
	}
}

func ids(all []Backup) (ids []string) {
	for _, b := range all {
		ids = append(ids, b.ID)
	}
	return ids
}

func wantIDs(t *testing.T, got []Backup, want ...Backup) {
	t.Helper()
	if !slices.Equal(ids(got), ids(want)) {
		t.Errorf("got the backups %v, want %v", ids(got), ids(want))
	}
}

// wantKind also requires that err is of no other kind.
func wantKind(t *testing.T, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("got %v, want %q", err, kind)
	}
	for _, other := range []error{ErrNotFound, ErrWrongKey, ErrDamaged, ErrFull, ErrUnreachable, ErrDenied, io.EOF, context.Canceled} {
		if !errors.Is(other, kind) && errors.Is(err, other) {
			t.Errorf("%v is also %q", err, other)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
