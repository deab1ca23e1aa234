// Bench measures a built epoq binary beside the git CLI, against real git over
// loopback HTTP, and prints the table of docs/internals/performance.md. A missed target
// is shown as missed. Only a wrong answer fails the run.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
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
	measures []string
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

var measures = map[string]func(*lab, context.Context) ([]row, error){
	"put":       (*lab).measurePut,
	"burst":     (*lab).measureBurst,
	"bind":      (*lab).measureBind,
	"poll":      (*lab).measurePoll,
	"start":     (*lab).measureStart,
	"memory":    (*lab).measureMemory,
	"replicas":  (*lab).measureReplicas,
	"directors": (*lab).measureDirectors,
	"flood":     (*lab).measureFlood,
	"rollout":   (*lab).measureRollout,
	"deployed":  (*lab).measureDeployed,
	"health":    (*lab).measureHealth,
	"dry-run":   (*lab).measureDryRun,
	"backup":    (*lab).measureBackup,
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
	o.floodRequests = 200
	flags.StringVar(&o.binary, "epoq", "bin/epoq", "the `binary` to measure")
	names := flags.String("measures", "put,burst,bind,poll,start,memory,deployed,flood,dry-run,rollout,replicas,directors,health,backup", "the `list` of measures to take")
	sizes := flags.String("fleets", "100,1000,10000", "the `sizes` of the small, the medium and the large fleet")
	flags.IntVar(&o.samples, "samples", 7, "the `number` of samples behind a median; a bind takes three times as many, and so does a put except at the large fleet")
	flags.IntVar(&o.clients, "clients", 64, "the `number` of writes that are sent at once")
	flags.DurationVar(&o.window, "window", time.Second, "the `length` of one sample of polling")
	flags.Int64Var(&o.backupMB, "backup-mb", 2000, "the `size` of a backup, in MB")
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
	o.measures = strings.Split(*names, ",")
	for _, name := range o.measures {
		if measures[name] == nil {
			return o, fmt.Errorf("-measures: %q is not one of %s", name, strings.Join(slices.Sorted(maps.Keys(measures)), ", "))
		}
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
	for _, name := range o.measures {
		l.say("measuring %s", name)
		measured, err := measures[name](l, ctx)
		if err != nil {
			return fmt.Errorf("measuring %s: %w", name, err)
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
