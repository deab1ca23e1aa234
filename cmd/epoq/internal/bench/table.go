package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// samples are figures of one kind. There is at least one.
type samples []float64

func (s samples) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// span shows how noisy the samples are.
func (s samples) span(show func(float64) string) string {
	return fmt.Sprintf("%s (%s to %s)", show(s.median()), show(slices.Min(s)), show(slices.Max(s)))
}

// A row is one line of the table. One that was not measured has no verdict, and one with no target at most a ratio.
type row struct {
	measure, epoq, against string
	verdict                verdict
}

type verdict struct {
	ratio, target string
	met           bool
}

// atLeast and atMost round in Epoq's disfavour, so that a missed target never prints as met.
func atLeast(ratio, target float64) verdict {
	return verdict{roundedDown(ratio), fmt.Sprintf("at least %g×", target), ratio >= target}
}

func atMost(ratio, target float64) verdict {
	return verdict{fmt.Sprintf("%.2f×", math.Ceil(ratio*100)/100), fmt.Sprintf("at most %g×", target), ratio <= target}
}

func roundedDown(ratio float64) string { return fmt.Sprintf("%.2f×", math.Floor(ratio*100)/100) }

func printTable(w io.Writer, rows []row) {
	fmt.Fprint(w, "| Measure | Epoq | Against | Ratio | Target | Result |\n|---|---|---|---|---|---|\n")
	for _, r := range rows {
		result := "**missed**"
		if r.verdict.met {
			result = "met"
		} else if r.verdict.target == "" {
			result = ""
		}
		fmt.Fprintf(w, "| %s |\n", strings.Join([]string{r.measure, r.epoq, r.against, r.verdict.ratio, r.verdict.target, result}, " | "))
	}
}

func duration(seconds float64) string {
	if seconds < 1 {
		return fmt.Sprintf("%.1f ms", seconds*1000)
	}
	return fmt.Sprintf("%.2f s", seconds)
}

func perSecond(rate float64) string {
	if rate < 100 {
		return fmt.Sprintf("%.1f/s", rate)
	}
	return thousands(int(math.Round(rate))) + "/s"
}

func megabytes(bytes float64) string { return fmt.Sprintf("%.0f MB", bytes/1e6) }

func thousands(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", thousands(n/1000), n%1000)
}

var processorName = regexp.MustCompile(`model name\s*: (.+)`)

func describeMachine(ctx context.Context) (string, error) {
	cores := fmt.Sprintf("%d cores", runtime.NumCPU())
	info, _ := os.ReadFile("/proc/cpuinfo") // only Linux has it
	if match := processorName.FindSubmatch(info); match != nil {
		cores += fmt.Sprintf(" (%s)", match[1])
	}
	gitVersion, err := git(ctx, "", "version")
	return fmt.Sprintf("Measured on %s, %s/%s, with %s and %s.", cores, runtime.GOOS, runtime.GOARCH, runtime.Version(), gitVersion), err
}
