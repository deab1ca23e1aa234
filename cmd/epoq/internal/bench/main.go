// Bench measures a built epoq binary beside the git CLI, against real git over
// loopback HTTP, and prints the table of docs/internals/performance.md. A missed target
// is shown as missed. Only a wrong answer fails the run: a refused request, a file that
// is not in git when the 202 arrives, or a poll of a ready instance that does not succeed.
//
// The broker is `epoq serve` in its own process, and gets Cloud Foundry's requests over
// HTTP. Unless a measure says otherwise, it has an external pipeline and default settings.
// The two sides of a measure take turns. Figures are medians, and the range of the
// samples goes to standard error. Each measure's method is at its function.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

// runLimit ends a run in which something hangs.
const runLimit = 90 * time.Minute

type options struct {
	binary   string
	measures []measure
	// The three sizes of fleet.
	small, medium, large int
	samples              int
	clients              int
	window               time.Duration
	keep                 bool
	floodRequests        int
	backupMB             int64
	// skipDiskWaits skips the waits for the disk, for a run whose figures nobody reads.
	skipDiskWaits bool
}

type measure struct {
	name, about string
	take        func(*lab, context.Context) ([]row, error)
}

var defaultMeasures = []measure{
	{"put", "one create, beside COAB's method, at each of the three fleets", (*lab).measurePut},
	{"distant", "the same with the git host " + distance.String() + " away, at the medium fleet", (*lab).measureDistant},
	{"burst", "creates from all clients at once, at the medium fleet", (*lab).measureBurst},
	{"bind", "a bind that makes a user; needs PostgreSQL, and no fleet", (*lab).measureBind},
	{"poll", "polls a second, and git's requests meanwhile, at the large fleet", (*lab).measurePoll},
	{"start", "the time until /readyz, at the large fleet", (*lab).measureStart},
	{"memory", "memory while the large fleet is polled, and half of it updated", (*lab).measureMemory},
	{"deployed", "memory once the built-in pipeline has deployed the large fleet", (*lab).measureDeployed},
	{"flood", "memory under the largest requests, at the large fleet", (*lab).measureFlood},
	{"dry-run", "the CPU of a rollout's dry run, at the large fleet", (*lab).measureDryRun},
	{"rollout", "a whole rollout of the large fleet, beside one of the medium", (*lab).measureRollout},
	{"replicas", "creates on three replicas and on one, at the small fleet", (*lab).measureReplicas},
	{"directors", "deploys on three directors and on one, at the small fleet", (*lab).measureDirectors},
	{"health", "the cost of health checks, at the large fleet", (*lab).measureHealth},
	{"backup", "a backup's speed and memory; needs ssh, zstd and age, and no fleet", (*lab).measureBackup},
}

var allMeasures = append(slices.Clone(defaultMeasures),
	measure{"polled", "the first row of memory alone, for a very large fleet; only if it is named", (*lab).measurePolled})

func namesOf(measures []measure) (names []string) {
	for _, m := range measures {
		names = append(names, m.name)
	}
	return names
}

const usage = `Bench measures a built epoq beside the git CLI, and prints a table. A missed target
does not change the exit code. A wrong answer does.

  make bench
  make bench BENCHFLAGS='-measures put,burst -fleets 10,100,1000 -samples 3'
  make bench BENCHFLAGS='-measures start,polled -fleets 100,1000,100000 -samples 1'

The work directory is made under $TMPDIR. The clone that put makes of 10,000
instances is over 300,000 files.

Measures:
`

func printUsage(flags *flag.FlagSet) {
	out := flags.Output()
	fmt.Fprint(out, usage)
	for _, m := range allMeasures {
		fmt.Fprintf(out, "  %-10s %s\n", m.name, m.about)
	}
	fmt.Fprint(out, "\nFlags:\n")
	flags.PrintDefaults()
}

func main() {
	o, err := parseOptions(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, o, os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseOptions(args []string) (o options, err error) {
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.Usage = func() { printUsage(flags) }
	o.floodRequests = 200
	flags.StringVar(&o.binary, "epoq", "bin/epoq", "the `binary` to measure")
	names := flags.String("measures", strings.Join(namesOf(defaultMeasures), ","), "the `list` of measures to take")
	sizes := flags.String("fleets", "100,1000,10000", "the `sizes` of the small, the medium and the large fleet; with a large one above 10,000, GOMEMLIMIT grows in proportion")
	flags.IntVar(&o.samples, "samples", 7, "the `number` of samples behind a median; bind, distant and health take three times as many, and so does put except at the large fleet; backup takes at most 3")
	flags.IntVar(&o.clients, "clients", 64, "the `number` of writes that are sent at once")
	flags.DurationVar(&o.window, "window", time.Second, "the `length` of one sample of polling; a run of replicas is 40 times that, and one of directors 100 times")
	flags.Int64Var(&o.backupMB, "backup-mb", 2000, "the `size` of a backup, in MB; its memory is compared with that of a tenth")
	flags.BoolVar(&o.keep, "keep", false, "keep the work directory, with the repositories and the brokers' logs")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("%q is not a flag; see -help", flags.Arg(0))
	}
	if o.samples < 1 || o.clients < 1 || o.window <= 0 || o.backupMB < 1 {
		return o, errors.New("-samples, -clients, -window and -backup-mb must be positive")
	}
	known := namesOf(allMeasures)
	for name := range strings.SplitSeq(*names, ",") {
		n := slices.Index(known, name)
		if n < 0 {
			return o, fmt.Errorf("-measures: %q is not one of %s", name, strings.Join(known, ", "))
		}
		o.measures = append(o.measures, allMeasures[n])
	}
	if _, err := fmt.Sscanf(*sizes, "%d,%d,%d\n", &o.small, &o.medium, &o.large); err != nil || min(o.small, o.medium, o.large) < 1 {
		return o, errors.New("-fleets takes three positive numbers, as in 10,100,1000")
	}
	return o, nil
}

// run prints the table to out, and what it is doing to progress.
func run(ctx context.Context, o options, out, progress io.Writer) (err error) {
	ctx, cancel := context.WithTimeout(ctx, runLimit)
	defer cancel()
	l, err := openLab(o, progress)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.close()) }()
	if l.seedSnapshot, err = l.recordSeed(ctx); err != nil {
		return fmt.Errorf("making the first instance: %w", err)
	}
	var rows []row
	for _, m := range o.measures {
		l.say("measuring %s", m.name)
		measured, err := m.take(l, ctx)
		if err != nil {
			return fmt.Errorf("measuring %s: %w", m.name, err)
		}
		rows = append(rows, measured...)
	}
	machine, err := describeMachine(ctx)
	if err != nil {
		return err
	}
	printTable(out, rows)
	fmt.Fprintf(out, "\n%s An instance has %d template files and a manifest of %.1f KB.\n",
		machine, len(l.seedSnapshot.accepted.templates)-1, float64(len(l.seedSnapshot.deployed[seed.paths().Manifest]))/1e3)
	return nil
}
