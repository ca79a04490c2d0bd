//go:build unix

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

// postgres is a throwaway PostgreSQL server on loopback. It is scenery for the
// example: nothing in this file is needed to use lastgood.
type postgres struct {
	url      string
	bin, dir string
	port     int
	owner    *syscall.Credential // PostgreSQL refuses to run as root
}

var errNoPostgres = errors.New("PostgreSQL's initdb is not on PATH or in /usr/lib/postgresql; install the server, as with \"apt-get install postgresql\" or \"brew install postgresql\"")

func findPostgres() (bin string, err error) {
	if initdb, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(initdb), nil
	}
	// Debian and Ubuntu keep the server's programs off PATH.
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1]), nil
	}
	return "", errNoPostgres
}

// newPostgres creates a database in a temporary folder. Call remove when done.
func newPostgres(ctx context.Context) (_ *postgres, err error) {
	p := &postgres{}
	if p.bin, err = findPostgres(); err != nil {
		return nil, err
	}
	if p.port, err = freePort(ctx); err != nil {
		return nil, err
	}
	if p.dir, err = os.MkdirTemp("", "lastgood-postgres-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			p.remove()
		}
	}()
	// Other users of the machine can reach loopback, so there is a password.
	password := rand.Text()
	if err := os.WriteFile(filepath.Join(p.dir, "password"), []byte(password), 0o600); err != nil {
		return nil, err
	}
	if os.Geteuid() == 0 {
		if err := p.giveTo("nobody"); err != nil {
			return nil, err
		}
	}
	p.url = fmt.Sprintf("postgres://example:%s@127.0.0.1:%d/postgres?sslmode=disable", password, p.port)
	return p, p.run(ctx, "initdb", "--pgdata=data", "--username=example", "--pwfile=password", "--auth=scram-sha-256", "--no-locale", "--no-sync")
}

func (p *postgres) giveTo(name string) error {
	u, err := user.Lookup(name)
	if err != nil {
		return err
	}
	uid, uidErr := strconv.Atoi(u.Uid)
	gid, gidErr := strconv.Atoi(u.Gid)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return err
	}
	p.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return errors.Join(os.Chown(p.dir, uid, gid), os.Chown(filepath.Join(p.dir, "password"), uid, gid))
}

func (p *postgres) start(ctx context.Context) error {
	options := fmt.Sprintf("-p %d -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off", p.port)
	// An interrupted pg_ctl would leave a starting server that remove cannot yet stop.
	return p.run(context.WithoutCancel(ctx), "pg_ctl", "start", "--pgdata=data", "--log=log", "--wait", "--options="+options)
}

func (p *postgres) stop(ctx context.Context) error {
	return p.run(ctx, "pg_ctl", "stop", "--pgdata=data", "--mode=fast", "--wait")
}

func (p *postgres) remove() {
	_ = p.stop(context.Background()) // it may be stopped already
	_ = os.RemoveAll(p.dir)
}

func (p *postgres) run(ctx context.Context, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, filepath.Join(p.bin, program), args...)
	cmd.Dir = p.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: p.owner}
	if out, err := cmd.CombinedOutput(); err != nil {
		serverLog, _ := os.ReadFile(filepath.Join(p.dir, "log"))
		return fmt.Errorf("%s: %w\n%s%s", program, err, out, serverLog)
	}
	return nil
}

func freePort(ctx context.Context) (int, error) {
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return l.Addr().(*net.TCPAddr).Port, l.Close()
}
