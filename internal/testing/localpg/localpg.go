// Package localpg runs a real PostgreSQL server, and PgBouncer in front of it,
// for tests and benchmarks. They listen on loopback and keep their files in a
// temporary folder. It installs nothing, imports no driver, and works as root.
//
// The servers and the folder go when the process ends, however it ends.
package localpg

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// ErrNotInstalled means that the machine lacks PostgreSQL or PgBouncer.
var ErrNotInstalled = errors.New("not installed")

// User is the server's superuser.
const User = "lastgood"

// Server is one PostgreSQL server. Call its methods from one goroutine at a time.
type Server struct {
	Port     int    // on 127.0.0.1; it stays the same across restarts
	Password string // of [User]

	bin      string
	settings []string
	folder   *folder
	running  *process
}

// New creates a database and starts its server. Each setting is "name=value",
// as in postgresql.conf. The caller must call Close.
func New(ctx context.Context, settings ...string) (_ *Server, err error) {
	initdb, err := find("initdb", "/usr/lib/postgresql/*/bin", "postgresql")
	if err != nil {
		return nil, err
	}
	// Other users of the machine can reach loopback, so there is a password.
	s := &Server{Password: rand.Text(), bin: filepath.Dir(initdb), settings: settings}
	if s.folder, err = newFolder(); err != nil {
		return nil, err
	}
	if err := s.create(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// ForTest starts a server that is closed when the test ends. See [Require] for
// a machine without PostgreSQL.
func ForTest(t testing.TB, settings ...string) *Server {
	t.Helper()
	s, err := New(t.Context(), settings...)
	Require(t, err)
	t.Cleanup(s.Close)
	return s
}

// Require ends the test if a server failed to start: with a skip if it is not
// installed, unless CI is true.
func Require(t testing.TB, err error) {
	t.Helper()
	ci, _ := strconv.ParseBool(os.Getenv("CI"))
	if errors.Is(err, ErrNotInstalled) && !ci {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func (s *Server) create(ctx context.Context) (err error) {
	if err := s.folder.write("password", s.Password); err != nil {
		return err
	}
	initdb := s.folder.command(ctx, s.Program("initdb"), "--pgdata=data", "--username="+User, "--pwfile=password",
		"--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync")
	if out, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, out)
	}
	if s.Port, err = freePort(ctx); err != nil {
		return err
	}
	return s.Start(ctx)
}

// Program returns the path of one of PostgreSQL's programs, such as pg_dump.
func (s *Server) Program(name string) string { return filepath.Join(s.bin, name) }

// URL returns that of the database "postgres", for [User]. It has a query, so
// more parameters can follow an &.
func (s *Server) URL() string { return s.urlAt(s.Port) }

func (s *Server) urlAt(port int) string {
	return fmt.Sprintf("postgres://%s:%s@127.0.0.1:%d/postgres?sslmode=disable", User, s.Password, port)
}

// Log returns what the server has logged since New.
func (s *Server) Log() string { return s.folder.read("postgres.log") }

// Start starts the server again after Stop or Kill, and waits until it has
// recovered and takes connections.
func (s *Server) Start(ctx context.Context) (err error) {
	if s.running != nil {
		return errors.New("the server is running already")
	}
	args := []string{"-D", "data", "-p", strconv.Itoa(s.Port), "-h", "127.0.0.1", "-k", ""}
	// By default a killed server would leave its shared memory in /dev/shm.
	for _, setting := range append([]string{"dynamic_shared_memory_type=mmap"}, s.settings...) {
		args = append(args, "-c", setting)
	}
	s.running, err = s.folder.start(ctx, s.Program("postgres"), args, func(pid int) bool {
		// The first line is the server's process, and the eighth its state.
		lines := strings.Split(s.folder.read("data/postmaster.pid"), "\n")
		return len(lines) > 7 && lines[0] == strconv.Itoa(pid) && strings.TrimSpace(lines[7]) == "ready"
	})
	return err
}

// Stop shuts the server down as an operator would: clients are disconnected
// with SQLSTATE 57P01. It does nothing if the server is not running.
func (s *Server) Stop() {
	if s.running != nil {
		s.folder.end(s.running, syscall.SIGINT)
		s.running = nil
	}
}

// Kill is kill -9 of the server and all its processes, so that the next Start
// must recover from the write-ahead log.
func (s *Server) Kill() {
	if s.running != nil {
		s.folder.kill(s.running)
		s.running = nil
	}
}

// Close ends the server and its PgBouncers, and removes their files.
func (s *Server) Close() {
	s.running = nil
	s.folder.remove()
}

// PgBouncer starts a pooler in transaction mode that shares a few server
// connections between all its clients, and returns its URL.
func (s *Server) PgBouncer(ctx context.Context) (url string, err error) {
	program, err := find("pgbouncer", "/usr/sbin", "pgbouncer")
	if err != nil {
		return "", err
	}
	port, err := freePort(ctx)
	if err != nil {
		return "", err
	}
	// Taking server connections in turn exposes a client that relies on its session.
	config := fmt.Sprintf(`[databases]
* = host=127.0.0.1 port=%d
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
max_client_conn = 500
`, s.Port, port)
	err = errors.Join(s.folder.write("pgbouncer.ini", config), s.folder.write("users", fmt.Sprintf("%q %q\n", User, s.Password)))
	if err != nil {
		return "", err
	}
	_, err = s.folder.start(ctx, program, []string{"pgbouncer.ini"}, func(int) bool {
		return strings.Contains(s.folder.read("pgbouncer.log"), fmt.Sprint("listening on 127.0.0.1:", port))
	})
	return s.urlAt(port), err
}
