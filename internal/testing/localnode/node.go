package localnode

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// tokens split the ring evenly between three nodes.
var tokens = []int64{-9223372036854775808, -3074457345618258603, 3074457345618258602}

// A Node is one server of a [Cluster].
type Node struct {
	cluster *Cluster
	index   int
	home    string

	signals  io.WriteCloser // to the supervisor
	exited   chan struct{}
	logStart int // where this run's log begins
}

func (n *Node) ip() string          { return fmt.Sprint("127.0.0.", n.index+1) }
func (n *Node) storageAddr() string { return fmt.Sprint(n.ip(), ":", n.cluster.opts.Port+1) }
func (n *Node) jmxPort() int        { return n.cluster.opts.Port + 2 + n.index }
func (n *Node) file(name string) string {
	return filepath.Join(n.home, name)
}

// Addr returns the host and port for clients.
func (n *Node) Addr() string { return fmt.Sprint(n.ip(), ":", n.cluster.opts.Port) }

// DataDir returns the directory that holds a directory for each keyspace.
func (n *Node) DataDir() string { return n.file("data") }

// Log returns all that the node has logged, in this run and earlier ones.
func (n *Node) Log() string {
	text, _ := os.ReadFile(n.file("log")) // none before the first run
	return string(text)
}

// Running reports whether the node's process is alive.
func (n *Node) Running() bool {
	select {
	case <-n.exited:
		return false
	default:
		return n.exited != nil
	}
}

// Kill ends the node as kill -9 does. [Cluster.Revive] starts it again.
func (n *Node) Kill() {
	if n.Running() {
		_ = n.signals.Close()
		<-n.exited
	}
}

// Signal sends the node a signal by its name, such as STOP or CONT.
func (n *Node) Signal(name string) error {
	_, err := fmt.Fprintln(n.signals, name)
	return err
}

// Nodetool runs nodetool against the node and returns what it printed.
func (n *Node) Nodetool(ctx context.Context, args ...string) (string, error) {
	out, err := exec.CommandContext(ctx, n.cluster.java, slices.Concat(n.javaFlags(),
		[]string{"-XX:TieredStopAtLevel=1", "org.apache.cassandra.tools.NodeTool", "-h", "127.0.0.1", "-p", fmt.Sprint(n.jmxPort())}, args)...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("nodetool %s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return string(out), nil
}

// supervisor runs its arguments, passes on the signals named on its input, and
// kills them when that ends, as it does when this process dies in any way.
const supervisor = `exec 3<&0
"$@" 3<&- &
node=$!
(while read -r signal; do kill -s "$signal" $node; done; kill -s KILL $node) <&3 &
watcher=$!
trap '' INT TERM HUP
wait $node
kill $watcher 2>/dev/null`

const logback = `<configuration>
  <appender name="console" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%level %date %logger{0} %msg%n</pattern></encoder>
  </appender>
  <root level="INFO"><appender-ref ref="console"/></root>
</configuration>`

func (n *Node) launch() error {
	agents, _ := fs.Glob(os.DirFS(n.cluster.jars), "jamm-*.jar") // the pattern is well formed
	if len(agents) == 0 {
		return fmt.Errorf("%s is incomplete; delete it to fetch it again", n.cluster.jars)
	}
	err := errors.Join(
		os.MkdirAll(n.file("triggers"), 0o700),
		os.WriteFile(n.file("cassandra.yaml"), []byte(n.yaml()), 0o600),
		os.WriteFile(n.file("logback.xml"), []byte(logback), 0o600),
	)
	if err != nil {
		return err
	}
	n.logStart = len(n.Log())
	log, err := os.OpenFile(n.file("log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close() //nolint:errcheck // the node writes to its own copy

	args := slices.Concat([]string{"-c", supervisor, "localnode", n.cluster.java, "-javaagent:" + filepath.Join(n.cluster.jars, agents[0])},
		n.javaFlags(), n.serverFlags(), []string{"org.apache.cassandra.service.CassandraDaemon"})
	cmd := exec.CommandContext(context.Background(), "sh", args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = n.home, log, log
	if n.signals, err = cmd.StdinPipe(); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	n.exited = exited
	go func() {
		_ = cmd.Wait() // the log says why
		close(exited)
	}()
	return nil
}

func (n *Node) yaml() string {
	opts := n.cluster.opts
	sync := "periodic\ncommitlog_sync_period: 10s"
	if opts.Profile == Durable {
		sync = "batch"
	}
	return fmt.Sprintf(`cluster_name: lastgood
partitioner: org.apache.cassandra.dht.Murmur3Partitioner
endpoint_snitch: SimpleSnitch
seed_provider:
  - class_name: org.apache.cassandra.locator.SimpleSeedProvider
    parameters: [{seeds: %q}]
listen_address: %s
rpc_address: %[2]s
native_transport_port: %d
storage_port: %d
num_tokens: 1
initial_token: %d
auto_bootstrap: false
auto_snapshot: false
commitlog_sync: %s
%s
`, n.cluster.join((*Node).storageAddr), n.ip(), opts.Port, opts.Port+1, tokens[n.index], sync, opts.YAML)
}

func (n *Node) javaFlags() []string {
	return append(moduleFlags(), "-Dlogback.configurationFile="+n.file("logback.xml"), "-cp", filepath.Join(n.cluster.jars, "*"))
}

func (n *Node) serverFlags() []string {
	opts := n.cluster.opts
	flags := []string{
		"-Xms" + opts.Heap, "-Xmx" + opts.Heap,
		"-Djdk.attach.allowAttachSelf=true",
		"-Dio.netty.tryReflectionSetAccessible=true",
		"-Dcassandra-foreground=yes",
		"-Dcassandra.config=" + (&url.URL{Scheme: "file", Path: n.file("cassandra.yaml")}).String(),
		"-Dcassandra.storagedir=" + n.home,
		"-Dcassandra.triggers_dir=" + n.file("triggers"),
		fmt.Sprint("-Dcassandra.jmx.local.port=", n.jmxPort()),
		"-Dcassandra.skip_wait_for_gossip_to_settle=0",
		"-Dcassandra.ring_delay_ms=1000",
		"-Dcassandra.superuser_setup_delay_ms=0",
		// A busy machine drops schema changes on their way, and a node would wait a minute to fetch them.
		"-Dcassandra.schema_pull_interval_ms=2000", "-Dcassandra.migration_delay_ms=2000",
	}
	if opts.Profile != Stock {
		// A short-lived node never earns back the optimising compiler or a concurrent collector.
		flags = append(flags, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData",
			"-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote")
	}
	if opts.Profile == Quick {
		flags = append(flags, "-Dcassandra.unsafesystem=true", "-Dcassandra.test.flush_local_schema_changes=false",
			"-Dcassandra.skip_sync=true", "-Dorg.apache.cassandra.disable_mbean_registration=true")
	}
	return flags
}

// await waits until the node takes clients and sees all the others.
func (n *Node) await(ctx context.Context) error {
	for {
		log := n.Log()[n.logStart:]
		blind := slices.ContainsFunc(n.cluster.Nodes, func(peer *Node) bool {
			state := peer.storageAddr() + " is now "
			return peer != n && strings.LastIndex(log, state+"UP") <= strings.LastIndex(log, state+"DOWN")
		})
		if !blind && strings.Contains(log, "Startup complete") {
			return nil
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("node %s is not ready (see %s): %w", n.ip(), n.file("log"), ctx.Err())
		case <-n.exited:
			log = n.Log()[n.logStart:]
			return fmt.Errorf("node %s stopped; its log ends:\n%s", n.ip(), log[max(0, len(log)-3000):])
		}
	}
}
