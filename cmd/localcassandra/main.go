// Command localcassandra runs one to three real Cassandra nodes on loopback
// until it is interrupted, and prints their URL. It needs Java 17 and, the first
// time, Maven.
//
//	go run ./cmd/localcassandra -nodes 3
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/lastgood/lastgood/internal/testing/localnode"
)

func main() {
	var opts localnode.Options
	flag.IntVar(&opts.Nodes, "nodes", 1, "how many nodes, 1 to 3")
	flag.IntVar(&opts.Port, "port", 9042, "the port for clients, or 0 for a free one; up to four after it are used too")
	flag.StringVar(&opts.Version, "version", localnode.DefaultVersion, "the version of Cassandra: 5.0.x, or 4.1.x with Java 11")
	flag.StringVar(&opts.Heap, "heap", "1G", "the heap of each node")
	dir := flag.String("dir", "", "keep the data in this directory (default: a temporary one, removed at exit)")
	stock := flag.Bool("stock", false, "use the JVM's and Cassandra's own defaults, as benchmarks should; slower to start")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "localcassandra: unexpected argument %q; see -help\n", flag.Arg(0))
		os.Exit(2)
	}
	if *stock {
		opts.Profile = localnode.Stock
	} else if *dir != "" {
		opts.Profile = localnode.Durable
	}
	if err := run(*dir, opts); err != nil {
		fmt.Fprintln(os.Stderr, "localcassandra:", err)
		os.Exit(1)
	}
}

func run(dir string, opts localnode.Options) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if dir == "" {
		if dir, err = os.MkdirTemp("", "localcassandra"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	}
	fmt.Fprintf(os.Stderr, "Starting Cassandra %s in %s. The first run downloads it.\n", opts.Version, dir)
	cluster, err := localnode.Start(ctx, dir, opts)
	if err != nil {
		return err
	}
	defer cluster.Stop()
	fmt.Printf("export LASTGOOD_CASSANDRA='%s'\n", cluster.URL("lastgood"))
	fmt.Fprintln(os.Stderr, "Ready. Ctrl-C stops it.")
	for slices.ContainsFunc(cluster.Nodes, (*localnode.Node).Running) {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
	}
	return errors.New("every node has stopped")
}
