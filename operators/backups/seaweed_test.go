package backups

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const (
	testBucket    = "backups"
	testAccessKey = "epoq"
	testSecretKey = "s3cret+of/the-test"
)

// seaweed is a real S3 server, which the first test that needs it starts for all.
var seaweed struct {
	once       sync.Once
	address    string
	err        error
	dir        string
	process    *exec.Cmd
	attributes *syscall.SysProcAttr
	sockets    []string // which it makes in /tmp whatever it is told
}

func TestMain(m *testing.M) {
	minio.MaxRetry, minio.DefaultRetryUnit = 3, time.Millisecond
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	code := m.Run()
	if seaweed.process != nil {
		_ = seaweed.process.Process.Kill()
		_ = seaweed.process.Wait() // it was killed
	}
	for _, name := range append(seaweed.sockets, seaweed.dir) {
		_ = os.RemoveAll(name)
	}
	os.Exit(code)
}

// needs skips a test for want of a program, but not in CI.
func needs(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		_, err := exec.LookPath(program)
		if err != nil && os.Getenv("CI") != "" {
			t.Fatal(err)
		}
		if err != nil {
			t.Skip(err)
		}
	}
}

// s3Address returns the server's host and port.
func s3Address(t *testing.T) string {
	t.Helper()
	if os.Getenv("CI_WITHOUT_SEAWEEDFS") != "" || testing.Short() {
		t.Skip("leaving out SeaweedFS")
	}
	needs(t, "weed")
	seaweed.once.Do(func() { seaweed.err = startSeaweed() })
	must(t, seaweed.err)
	return seaweed.address
}

func startSeaweed() (err error) {
	if seaweed.dir, err = os.MkdirTemp("", "weed-"); err != nil {
		return err
	}
	args := []string{
		"server", "-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0",
		"-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock",
		"-master.peers=none",
		"-master.volumeSizeLimitMB=2000", "-volume.max=20", "-volume.minFreeSpace=0",
	}
	var listeners []net.Listener
	for _, option := range []string{"s3.port", "s3.port.grpc", "master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc"} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		listeners = append(listeners, listener)
		port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
		args = append(args, "-"+option+"="+port)
		if part, isGRPC := strings.CutSuffix(option, ".port.grpc"); isGRPC {
			seaweed.sockets = append(seaweed.sockets, "/tmp/seaweedfs-"+part+"-grpc-"+port+".sock")
		}
	}
	seaweed.address = listeners[0].Addr().String()
	log, err := os.Create(filepath.Join(seaweed.dir, "log"))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	server := exec.Command("weed", args...)
	server.Dir, server.Stdout, server.Stderr, server.SysProcAttr = seaweed.dir, log, log, seaweed.attributes
	server.Env = []string{"HOME=" + seaweed.dir, "AWS_ACCESS_KEY_ID=" + testAccessKey, "AWS_SECRET_ACCESS_KEY=" + testSecretKey}
	for _, listener := range listeners {
		_ = listener.Close()
	}
	if err := server.Start(); err != nil {
		return err
	}
	seaweed.process = server
	if err := awaitBucket(); err != nil {
		said, readErr := os.ReadFile(log.Name())
		return errors.Join(fmt.Errorf("starting SeaweedFS: %w\n%s", err, said), readErr)
	}
	return nil
}

// awaitBucket makes the bucket, and waits until it takes data. A new server idles for 15 seconds before that.
func awaitBucket() error {
	client, err := minio.New(seaweed.address, &minio.Options{Creds: credentials.NewStaticV4(testAccessKey, testSecretKey, ""), MaxRetries: 1})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	for {
		_ = client.MakeBucket(ctx, testBucket, minio.MakeBucketOptions{}) // an earlier round may have made it
		_, err := client.PutObject(ctx, testBucket, "ready", strings.NewReader("yes"), 3, minio.PutObjectOptions{})
		if err == nil || ctx.Err() != nil {
			return err
		}
		time.Sleep(50 * time.Millisecond)
	}
}
