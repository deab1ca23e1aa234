package backups

import (
	"bytes"
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

// endless writes until it fails, and hides the cause, as a remote command does.
func endless(w io.Writer) error {
	for data := noise(zstdWindow + 1<<20); ; {
		if _, err := w.Write(data); err != nil {
			return errors.New("the command got SIGPIPE")
		}
	}
}

// wantAllToFail requires that nothing takes a store that fails for an empty one.
func (f *fixture) wantAllToFail(b Backup, kind error) {
	f.Helper()
	ctx := f.Context()
	_, instancesErr := f.Instances(ctx)
	_, listErr := f.List(ctx, b.InstanceID)
	_, latestErr := f.Latest(ctx, b.InstanceID)
	_, getErr := f.Get(ctx, b.InstanceID, b.ID)
	_, abandonedErr := f.Abandoned(ctx, b.InstanceID)
	for _, err := range []error{
		instancesErr, listErr, latestErr, getErr, abandonedErr, f.Check(ctx), f.Verify(ctx, b), f.Delete(ctx, b),
		f.Discard(ctx, b.InstanceID, b.ID), f.Begin(b).Put(ctx, Part{Name: "dump"}, writing(dump)),
	} {
		wantKind(f.T, err, kind)
		if strings.Contains(fmt.Sprint(err), testSecretKey) {
			f.Errorf("the error shows the secret key: %v", err)
		}
	}
}

func TestADirectoryThatIsNotMountedIsNotEmpty(t *testing.T) {
	t.Parallel()
	f := newDirectory(t)
	b, root := f.take("i1", night, dump), f.store.(directory).root
	must(t, os.RemoveAll(root))
	f.wantAllToFail(b, ErrUnreachable)
	if _, err := os.Stat(root); err == nil {
		t.Error("the directory was made")
	}
}

// fullDisk is a directory on which every write fails as on a full disk.
type fullDisk struct {
	store
	device *os.File
}

func (d fullDisk) put(ctx context.Context, key string, write func(io.Writer) error) error {
	return d.store.put(ctx, key, func(file io.Writer) error {
		return write(io.MultiWriter(file, storedFile{ctx, d.device}))
	})
}

func TestAFullDisk(t *testing.T) {
	t.Parallel()
	device, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Skip(err)
	}
	defer func() { must(t, device.Close()) }()
	f := newDirectory(t)
	upload := f.begin(backupOf("i1", night), dump)
	f.store = fullDisk{f.store, device}
	_, err = upload.Commit(t.Context(), night)
	wantKind(t, err, ErrFull)
	f.wantListed()
	wantKind(t, f.Begin(backupOf("i2", night)).Put(t.Context(), Part{Name: "dump"}, endless), ErrFull)
	f.wantNothingIn("i2/")
	wantKind(t, f.Check(t.Context()), ErrFull)
}

func TestAFolderThatCannotBeReadMakesAListIncomplete(t *testing.T) {
	t.Parallel()
	f := newDirectory(t)
	b, older := f.take("i1", night, dump), f.take("i1", night.Add(-day), dump)
	// A link to itself fails for root too.
	loop := f.store.(directory).path(keyOf(older, descriptionName))
	must(t, errors.Join(os.Remove(loop), os.Symlink(filepath.Base(loop), loop)))
	listed, listErr := f.List(t.Context(), "i1")
	wantIDs(t, listed, b)
	halves, abandonedErr := f.Abandoned(t.Context(), "i1")
	if discardErr := f.Discard(t.Context(), "i1", older.ID); listErr == nil || abandonedErr == nil || discardErr == nil || len(halves) > 0 {
		t.Errorf("got %v, %v, %v and the half uploads %v", listErr, abandonedErr, discardErr, halves)
	}
}

func refuse(w http.ResponseWriter, r *http.Request, status int, code string) bool {
	_, _ = io.Copy(io.Discard, r.Body)
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>No.</Message></Error>", code)
	return true
}

func isLaterChunk(r *http.Request) bool {
	number, _ := strconv.Atoi(r.URL.Query().Get("partNumber"))
	return number > 1
}

func TestAnUploadToS3ThatFailsHalfWay(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		status int
		code   string
		want   error
	}{
		"full":         {http.StatusInsufficientStorage, "XMinioStorageFull", ErrFull},
		"over a quota": {http.StatusForbidden, "QuotaExceeded", ErrFull},
		"cut":          {want: ErrUnreachable},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newBucket(t)
			f.fail(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
				if isLaterChunk(r) && c.status == 0 {
					panic(http.ErrAbortHandler)
				}
				return isLaterChunk(r) && refuse(w, r, c.status, c.code)
			})
			wantKind(t, f.Begin(backupOf("i1", night)).Put(t.Context(), Part{Name: "dump"}, endless), c.want)
			f.wantNothingIn("i1/")
		})
	}
}

func TestConnectionsToS3ThatAreCutNowAndThenLoseNothing(t *testing.T) {
	t.Parallel()
	f := newBucket(t)
	var uploadsCut, downloadsCut atomic.Int32
	var hopeless atomic.Bool
	f.fail(func(w http.ResponseWriter, r *http.Request, server http.Handler) bool {
		if isLaterChunk(r) && uploadsCut.Add(1) == 1 {
			panic(http.ErrAbortHandler)
		}
		if r.Method != http.MethodGet || !strings.HasSuffix(r.URL.Path, partSuffix) {
			return false
		}
		if downloadsCut.Add(1) > 1 && hopeless.Load() {
			panic(http.ErrAbortHandler)
		}
		server.ServeHTTP(&cutAfter{w, 2 << 20}, r)
		return true
	})
	data := noise(testChunk + 1<<20)
	b := f.take("i1", night, data)
	got, err := f.data(b, b.Parts[0])
	if err != nil || !bytes.Equal(got, data) || uploadsCut.Load() < 2 || downloadsCut.Load() < 3 {
		t.Errorf("read %d bytes in %d requests: %v", len(got), downloadsCut.Load(), err)
	}

	downloadsCut.Store(0)
	hopeless.Store(true)
	wantKind(t, f.Verify(t.Context(), b), ErrUnreachable)
}

type cutAfter struct {
	http.ResponseWriter
	left int
}

func (c *cutAfter) Write(data []byte) (int, error) {
	if c.left -= len(data); c.left < 0 {
		panic(http.ErrAbortHandler)
	}
	return c.ResponseWriter.Write(data)
}

func TestAListingOfS3ThatStopsHalfWay(t *testing.T) {
	t.Parallel()
	f := newBucket(t)
	older, b := f.take("i1", night.Add(-day), dump), f.take("i1", night, dump)
	// The first page ends between a backup's part and its description.
	f.fail(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		query := r.URL.Query()
		if query.Has("continuation-token") {
			return refuse(w, r, http.StatusServiceUnavailable, "SlowDown")
		}
		if !query.Has("list-type") {
			return false
		}
		prefix := f.store.(*bucket).prefix
		fmt.Fprintf(w, `<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>next</NextContinuationToken>
			<Contents><Key>%s</Key></Contents><Contents><Key>%s</Key></Contents></ListBucketResult>`,
			prefix+keyOf(older, descriptionName), prefix+keyOf(b, b.Parts[0].Object))
		return true
	})
	listed, err := f.List(t.Context(), "i1")
	wantIDs(t, listed, older)
	wantKind(t, err, ErrUnreachable)
	_, err = f.Latest(t.Context(), "i1")
	wantKind(t, err, ErrUnreachable)
	halves, err := f.Abandoned(t.Context(), "i1")
	if err == nil || len(halves) > 0 {
		t.Errorf("got the half uploads %v, %v", halves, err)
	}
	wantKind(t, f.Discard(t.Context(), "i1", b.ID), ErrUnreachable)

	f.heal()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = f.List(ended, "i1")
	wantKind(t, err, context.Canceled)
	must(t, f.Verify(t.Context(), b))
}

func TestListReadsEachDescriptionOnce(t *testing.T) {
	t.Parallel()
	f := newBucket(t)
	b := f.take("i1", night, dump)
	f.wantListed(b)
	f.fail(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		return strings.HasSuffix(r.URL.Path, descriptionName) && refuse(w, r, http.StatusForbidden, "AccessDenied")
	})
	f.wantListed(b)
}

func TestAnS3StoreThatCannotBeUsed(t *testing.T) {
	t.Parallel()
	f := newBucket(t)
	b, good := f.take("i1", night, dump), f.options.Store

	f.options.Store.SecretKey += "-old"
	f.Catalog = f.withKeys(f.options.Keys...)
	f.wantAllToFail(b, ErrDenied)

	f.options.Store = good
	f.options.Store.URL = "s3://missing"
	_, err := f.withKeys(f.options.Keys...).List(t.Context(), "i1")
	wantKind(t, err, ErrUnreachable)

	f.options.Store = good
	f.Catalog = f.withKeys(f.options.Keys...)
	f.fail(func(http.ResponseWriter, *http.Request, http.Handler) bool { panic(http.ErrAbortHandler) })
	f.wantAllToFail(b, ErrUnreachable)
}

func TestS3OverTLSWithAnAuthorityOfOnesOwn(t *testing.T) {
	t.Parallel()
	f := &fixture{T: t}
	proxy := httptest.NewUnstartedServer(f.proxyToS3())
	proxy.Config.ErrorLog = log.New(io.Discard, "", 0)
	proxy.StartTLS()
	defer proxy.Close()
	f.options.Store = bucketAt(strings.TrimPrefix(proxy.URL, "https://"))
	f.options.Store.Region = "eu-west-1"
	wantKind(t, f.withKeys(newKey(t)).Check(t.Context()), ErrUnreachable)
	f.options.Store.CACert = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw}))
	must(t, f.withKeys(newKey(t)).Check(t.Context()))
}

func TestChunksFitALargeObject(t *testing.T) {
	t.Parallel()
	var total int64
	for number := 1; number <= maxChunks; number++ {
		total += int64(chunkSize(number))
	}
	if total != 1000<<30 {
		t.Errorf("an object can have %d GiB, and the manual says 1,000", total>>30)
	}
}
