package gitstore

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"testing"
)

const fleetSize = 10000

func instanceDir(i int) string {
	return fmt.Sprintf("coab-depls/r_%08x-2b4a-4c57-9d3e-5a8b1f0c9e21", uint32(i)*2654435761)
}

// instanceFiles is what the templates repository holds for one instance.
func instanceFiles(i int) map[string]string {
	files := map[string]string{
		instanceDir(i) + "/template/coab-vars.yml":           fmt.Sprintf("epoq: \"1.%d\"\n%s", i, strings.Repeat("key: value\n", 40)),
		fmt.Sprintf(".epoq/instances/%02x/%d.yml", i%256, i): fmt.Sprintf("id: %d\n%s", i, strings.Repeat("state: ready\n", 40)),
	}
	for n := range 30 {
		files[fmt.Sprintf("%s/template/%02d-operators.yml", instanceDir(i), n)] = strings.Repeat(fmt.Sprintf("- path: /%d\n", n), 20)
	}
	return files
}

// manifestFiles is what the secrets repository holds for one instance: 20 KB,
// of which one line in ten is the instance's own.
func manifestFiles(i int) map[string]string {
	own, shared := rand.New(rand.NewPCG(uint64(i), 1)), rand.New(rand.NewPCG(0, 0))
	var text strings.Builder
	for line := 0; text.Len() < 20<<10; line++ {
		source := shared
		if line%10 == 0 {
			source = own
		}
		fmt.Fprintf(&text, "    property_%d: %016x\n", line, source.Uint64())
	}
	return map[string]string{
		fmt.Sprintf("%s/r_%d.yml", instanceDir(i), i): text.String(),
		instanceDir(i) + "/enable-deployment.yml":     "---\n",
	}
}

func addFiles(files map[string]string) func(*Snapshot) (Change, error) {
	return func(*Snapshot) (Change, error) {
		c := Change{Message: "Add files"}
		for path, content := range files {
			c.Write(path, []byte(content), 0o644)
		}
		return c, nil
	}
}

func newFleet(b *testing.B, files func(int) map[string]string) *fixture {
	f := newFixture(b)
	var commands []string
	for i := range fleetSize {
		for path, content := range files(i) {
			commands = append(commands, file(path, content))
		}
	}
	f.commit("main", commands...)
	f.git("repack", "-adfq")
	f.git("config", "receive.autogc", "false")
	return f
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func BenchmarkTemplates(b *testing.B) { benchmarkFleet(b, instanceFiles) }
func BenchmarkSecrets(b *testing.B)   { benchmarkFleet(b, manifestFiles) }

// benchmarkFleet times a Store on a repository of fleetSize instances, beside a shallow clone by git. At that
// size a push spends nearly all its time in the server, which walks the whole tree once for each batch.
//
//	go test -run '^$' -bench . ./gitstore
func benchmarkFleet(b *testing.B, files func(int) map[string]string) {
	f := newFleet(b, files)
	b.Run("git-clone", func(b *testing.B) {
		for b.Loop() {
			must(b, exec.Command("git", "clone", "--quiet", "--bare", "--depth=1", f.url, b.TempDir()).Run())
		}
	})
	b.Run("first-read", func(b *testing.B) {
		before := liveHeap()
		var snapshot *Snapshot
		for b.Loop() {
			snapshot = refresh(b, f.store())
		}
		b.ReportMetric(float64(liveHeap()-before)/1e6, "live-MB")
		runtime.KeepAlive(snapshot)
	})

	s := f.store()
	snapshot := refresh(b, s)
	var paths []string
	for i := 0; i < fleetSize; i += 10 {
		for path := range files(i) {
			if !strings.HasSuffix(path, "operators.yml") && !strings.HasSuffix(path, "enable-deployment.yml") {
				paths = append(paths, path)
			}
		}
	}
	b.Run("stat", func(b *testing.B) {
		b.ReportAllocs()
		for i := 0; b.Loop(); i++ {
			if _, err := snapshot.Stat(paths[i%len(paths)]); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("read-file", func(b *testing.B) {
		b.ReportAllocs()
		for i := 0; b.Loop(); i++ {
			if _, err := snapshot.ReadFile(paths[i%len(paths)]); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("check", func(b *testing.B) {
		for b.Loop() {
			refresh(b, s)
		}
	})
	next := fleetSize
	fresh := func() func(*Snapshot) (Change, error) {
		next++
		return addFiles(files(next))
	}
	b.Run("build-and-pack", func(b *testing.B) {
		b.ReportAllocs()
		change, _ := fresh()(snapshot)
		for b.Loop() {
			c, err := change.commit(snapshot, s.index, s.author, snapshot.fetched)
			must(b, err)
			_, err = writePack([]*commit{c}, true)
			must(b, err)
		}
	})
	b.Run("update", func(b *testing.B) {
		for b.Loop() {
			update(b, s, fresh())
		}
	})
	b.Run("fetch-one-commit", func(b *testing.B) {
		other := f.store()
		refresh(b, other)
		for b.Loop() {
			b.StopTimer()
			update(b, s, fresh())
			b.StartTimer()
			refresh(b, other)
		}
	})
	atOnce := func(b *testing.B, decide func() func(*Snapshot) (Change, error)) {
		var wg sync.WaitGroup
		for range maxBatch {
			decide := decide()
			wg.Go(func() {
				if _, err := s.Update(b.Context(), decide); err != nil {
					b.Error(err)
				}
			})
		}
		wg.Wait()
	}
	b.Run("update-64-at-once", func(b *testing.B) {
		for b.Loop() {
			atOnce(b, fresh)
		}
	})
	b.Run("rewrite-5000-files", func(b *testing.B) {
		before, n := liveHeap(), 0
		for b.Loop() {
			for range 5000 / maxBatch {
				atOnce(b, func() func(*Snapshot) (Change, error) {
					n++
					path := paths[n%len(paths)]
					return put(path, fmt.Sprint(read(b, snapshot, path), n))
				})
			}
		}
		b.ReportMetric(float64(liveHeap()-before)/1e6, "grown-MB")
	})
}
