// Command cassandrabench measures lastgood on Cassandra beside what users write
// by hand: a synchronous insert or select of JSON text, with gocql's defaults and
// with its write coalescing off. It starts a node of its own. Run it in internal/bench:
//
//	go run ./cassandrabench          # about three minutes
//	go run ./cassandrabench -long    # a longer warm-up and more rounds
//
// Contestants take turns, and each figure is the median of its rounds. On few
// cores the JVM is still compiling during the short run, which lowers every rate.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"strings"
	"syscall"

	"github.com/gocql/gocql"

	"github.com/lastgood/lastgood/internal/testing/localnode"
)

// A bench is one node, and the contestants' connections to it.
type bench struct {
	node            *localnode.Node
	location        string
	standard, tuned *gocql.Session
	libraries       []*library
	warmUps, rounds int
}

func main() {
	long := flag.Bool("long", false, "warm up for longer and run more rounds")
	only := flag.String("only", "disk,writes,saves,reads", "the parts to run")
	flag.Parse()
	b := &bench{warmUps: 1, rounds: 5}
	if *long {
		b.warmUps, b.rounds = 15, 15
	}
	if err := b.run(*only); err != nil {
		log.Fatal(err)
	}
}

func (b *bench) run(only string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	parts := map[string]func(context.Context) error{"disk": b.disk, "writes": b.skewedWrites, "saves": b.saves, "reads": b.reads}
	for name := range strings.SplitSeq(only, ",") {
		if parts[name] == nil {
			return fmt.Errorf("-only has no part %q; it takes disk, writes, saves and reads", name)
		}
	}
	dir, err := os.MkdirTemp("", "cassandrabench")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	cluster, err := localnode.Start(ctx, dir, localnode.Options{Profile: localnode.Stock, Heap: "2G"})
	if err != nil {
		return err
	}
	defer cluster.Stop()
	b.node, b.location = cluster.Nodes[0], cluster.URL(keyspace)
	if b.standard, err = connect(b.node.Addr(), true); err != nil {
		return err
	}
	defer b.standard.Close()
	if b.tuned, err = connect(b.node.Addr(), false); err != nil {
		return err
	}
	defer b.tuned.Close()

	fmt.Printf("Cassandra %s, one node, sharing %d cores with the client. Medians of %d rounds.\n", localnode.DefaultVersion, runtime.NumCPU(), b.rounds)
	logged := len(b.node.Log())
	for name := range strings.SplitSeq(only, ",") {
		err := parts[name](ctx)
		for _, l := range b.libraries {
			err = errors.Join(err, l.cache.Close())
		}
		if b.libraries = nil; err != nil {
			return fmt.Errorf("%s: %w", name, cmp.Or(context.Cause(ctx), err))
		}
	}
	complaints := regexp.MustCompile(`(?m)^(WARN|ERROR) .*$`).FindAllString(b.node.Log()[logged:], -1)
	fmt.Printf("\nWarnings and errors in the server's log: %d\n", len(complaints))
	for _, line := range complaints[:min(len(complaints), 10)] {
		fmt.Printf("  %.200s\n", line)
	}
	return nil
}

func (b *bench) library(ctx context.Context, table string, memoryBytes int64) (*library, error) {
	l, err := newLibrary(ctx, b.location, table, memoryBytes)
	if err == nil {
		b.libraries = append(b.libraries, l)
	}
	return l, err
}

// A field is lastgood, and the peer with the driver's defaults and with no coalescing.
type field [3]contestant

// field makes the contestants for a pair of tables: name, and name_json for the peers.
func (b *bench) field(ctx context.Context, name string, memoryBytes int64) (field, error) {
	ours, err := b.library(ctx, name, memoryBytes) // first, since it creates the keyspace
	if err != nil {
		return field{}, err
	}
	standard, standardErr := newByHand(ctx, b.standard, name+"_json", "")
	tuned, tunedErr := newByHand(ctx, b.tuned, name+"_json", "")
	return field{ours, standard, tuned}, errors.Join(standardErr, tunedErr)
}

// atLeast words a ratio beside its goal. A goal of zero is none.
func atLeast(ratio, goal float64) string {
	return verdict(ratio, goal, "at least", ratio >= goal)
}

func verdict(ratio, goal float64, bound string, met bool) string {
	switch {
	case goal == 0:
		return fmt.Sprintf("%.2fx (no goal)", ratio)
	case met:
		return fmt.Sprintf("%.2fx (goal: %s %.2fx, met)", ratio, bound, goal)
	default:
		return fmt.Sprintf("%.2fx (goal: %s %.2fx, MISSED)", ratio, bound, goal)
	}
}
