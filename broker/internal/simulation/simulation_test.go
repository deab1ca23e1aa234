package simulation

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"github.com/epoq-broker/epoq/broker/internal/background"
)

var (
	seeds  = flag.Uint64("seeds", 3, "how many seeds to run; the race detector makes each seven times as slow")
	first  = flag.Uint64("seed", 1, "the first seed")
	full   = flag.Bool("story", false, "print all that happens, with the commits and the replicas' logs")
	with   = flag.String("with", "", "run only the seeds whose story starts with a line that has all these `words`, between commas")
	replay = flag.Bool("replay", false, "run each seed twice, and count how often its story is the same")
)

func TestMain(m *testing.M) {
	background.Tick = 5 * time.Second
	runtime.GOMAXPROCS(1) // goroutines then mostly run in the same order
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(800)
	}
	os.Exit(m.Run())
}

func play(t *testing.T, seed uint64) (result Result) {
	cryptotest.SetGlobalRandom(t, seed)
	synctest.Test(t, func(*testing.T) { result = Run(seed, *full) })
	return result
}

func TestSeeds(t *testing.T) {
	counts := map[string]int{}
	for seed := *first; seed < *first+*seeds; seed++ {
		lacks := func(words string) bool { return !strings.Contains(newScenario(seed).String(), words) }
		if slices.ContainsFunc(strings.Split(*with, ","), lacks) {
			continue
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			result := play(t, seed)
			for what, n := range result.Counts {
				counts[what] += n
			}
			counts["seeds"]++
			if *replay && slices.Equal(result.Story, play(t, seed).Story) {
				counts["seeds that told the same story again"]++
			}
			if *full {
				fmt.Println(strings.Join(result.Story, "\n"))
			}
			if result.Broken != "" {
				// Printed at once, since a long run may be interrupted.
				fmt.Printf("seed %d breaks %q: %s\n%s\nRepeat it with: make simulate SEED=%[1]d\n\n", seed, result.Broken, result.Failure, strings.Join(result.Short, "\n"))
				t.Fail()
			}
		})
		if done := counts["seeds"]; done%100 == 0 && done > 0 {
			fmt.Printf("%d seeds have run\n", done)
		}
	}
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		fmt.Printf("%8d  %s\n", counts[what], what)
	}
}
