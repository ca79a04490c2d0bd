package localpg

import (
	"context"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// MariaDB is one MariaDB server, for the tests that run on both databases. Call its
// methods from one goroutine at a time.
type MariaDB struct {
	folder   *folder
	program  string
	port     int
	password string
	running  *process
}

// MariaDBForTest starts a server that is closed when the test ends. See Require for
// a machine without MariaDB.
func MariaDBForTest(t testing.TB) *MariaDB {
	t.Helper()
	m, err := newMariaDB(t)
	Require(t, err)
	return m
}

func newMariaDB(t testing.TB) (_ *MariaDB, err error) {
	m, ctx := &MariaDB{password: rand.Text()}, t.Context()
	if m.program, err = find("mariadbd", "/usr/sbin", "mariadb-server"); err != nil {
		return nil, err
	}
	install, err := find("mariadb-install-db", "/usr/bin", "mariadb-server")
	if err != nil {
		return nil, err
	}
	if m.port, err = freePort(ctx); err != nil {
		return nil, err
	}
	if m.folder, err = newFolder(); err != nil {
		return nil, err
	}
	t.Cleanup(m.folder.remove)
	setUp := fmt.Sprintf(`CREATE DATABASE IF NOT EXISTS %[1]s;
CREATE USER IF NOT EXISTS %[1]s@'127.0.0.1' IDENTIFIED BY '%[2]s';
GRANT ALL ON *.* TO %[1]s@'127.0.0.1' WITH GRANT OPTION;
`, User, m.password)
	if err := m.folder.write("init.sql", setUp); err != nil {
		return nil, err
	}
	if out, err := m.folder.command(ctx, install, m.arguments("--skip-test-db")...).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("mariadb-install-db: %w\n%s", err, out)
	}
	return m, m.Start(ctx)
}

func (m *MariaDB) arguments(more ...string) []string {
	return append([]string{
		"--no-defaults", "--datadir=" + filepath.Join(m.folder.path, "data"), "--tmpdir=" + m.folder.path,
		"--innodb-log-file-size=4M", "--innodb-buffer-pool-size=16M", "--skip-name-resolve",
	}, more...)
}

// DSN returns the data source name for go-sql-driver/mysql, of a database and a
// superuser that are both called [User].
func (m *MariaDB) DSN() string {
	return fmt.Sprintf("%[1]s:%[2]s@tcp(127.0.0.1:%[3]d)/%[1]s", User, m.password, m.port)
}

// Start starts the server again after Stop, and waits until it takes connections.
// It does nothing if the server is running.
func (m *MariaDB) Start(ctx context.Context) (err error) {
	if m.running != nil {
		return nil
	}
	starts := func() int {
		return strings.Count(m.folder.read(filepath.Base(m.program)+".log"), "ready for connections")
	}
	before := starts()
	m.running, err = m.folder.start(ctx, m.program, m.arguments(
		"--bind-address=127.0.0.1", fmt.Sprint("--port=", m.port), "--character-set-server=utf8mb4",
		"--socket="+filepath.Join(m.folder.path, "socket"), "--init-file="+filepath.Join(m.folder.path, "init.sql"),
	), func(int) bool { return starts() > before })
	return err
}

// Stop shuts the server down as an operator would. It does nothing if the server is
// not running.
func (m *MariaDB) Stop() {
	if m.running != nil {
		m.folder.end(m.running, syscall.SIGTERM)
		m.running = nil
	}
}
