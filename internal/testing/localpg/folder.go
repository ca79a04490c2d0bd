package localpg

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A folder is a temporary directory and the processes that run in it.
type folder struct {
	path      string
	owner     *syscall.Credential // set for root, as which the servers refuse to run
	processes []*process

	janitor   *exec.Cmd
	toJanitor io.WriteCloser
}

type process struct {
	*os.Process
	exited chan struct{}
}

// The janitor is sent the ids of the live servers whenever they change. Its
// input ends when this process does, even by a panic or kill -9, and it then
// cleans up. SIGQUIT is PostgreSQL's immediate shutdown.
const janitorScript = `trap '' INT TERM HUP
while read -r line; do live=$line; done
if [ -n "$live" ]; then kill -QUIT $live; sleep 2; fi
rm -rf "$0"`

func newFolder() (_ *folder, err error) {
	f := new(folder)
	parent := ""
	if os.Geteuid() == 0 {
		parent = "/tmp" // root's own TMPDIR may be closed to others
		if f.owner, err = nobody(); err != nil {
			return nil, err
		}
	}
	if f.path, err = os.MkdirTemp(parent, "lastgood-postgres-"); err != nil {
		return nil, err
	}
	f.janitor = exec.CommandContext(context.Background(), "/bin/sh", "-c", janitorScript, f.path)
	if f.toJanitor, err = f.janitor.StdinPipe(); err == nil {
		err = errors.Join(f.handOver(f.path), f.janitor.Start())
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(f.path))
	}
	return f, nil
}

func nobody() (*syscall.Credential, error) {
	account, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

func (f *folder) handOver(path string) error {
	if f.owner == nil {
		return nil
	}
	return os.Chown(path, int(f.owner.Uid), int(f.owner.Gid))
}

func (f *folder) write(name, text string) error {
	path := filepath.Join(f.path, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		return err
	}
	return f.handOver(path)
}

// read returns "" for a file that is not there yet.
func (f *folder) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(f.path, name))
	return string(text)
}

func (f *folder) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = f.path
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: f.owner}
	return cmd
}

// start runs a server, which outlives ctx, and waits until it is ready.
func (f *folder) start(ctx context.Context, program string, args []string, ready func(pid int) bool) (*process, error) {
	logName := filepath.Base(program) + ".log"
	log, err := os.OpenFile(filepath.Join(f.path, logName), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close() //nolint:errcheck // the server has its own descriptor
	cmd := f.command(context.WithoutCancel(ctx), program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{cmd.Process, make(chan struct{})}
	go func() {
		_ = cmd.Wait() // its log says why
		close(p.exited)
	}()
	f.track(append(f.processes, p))

	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for !ready(p.Pid) {
		select {
		case <-time.After(10 * time.Millisecond):
			continue
		case <-p.exited:
		case <-ctx.Done():
		}
		f.end(p, syscall.SIGQUIT)
		return nil, errors.Join(fmt.Errorf("%s did not start:\n%s", program, f.read(logName)), ctx.Err())
	}
	return p, nil
}

func (f *folder) track(live []*process) {
	f.processes = live
	ids := make([]any, len(live))
	for i, p := range live {
		ids[i] = p.Pid
	}
	fmt.Fprintln(f.toJanitor, ids...)
}

// end signals p and waits for it.
func (f *folder) end(p *process, signal syscall.Signal) {
	_ = p.Signal(signal) // it may have ended by itself
	<-p.exited
	f.track(slices.DeleteFunc(f.processes, func(other *process) bool { return other == p }))
}

// kill ends p and its children with no warning. Where /proc does not list the
// children, they are left to notice that their parent is gone.
func (f *folder) kill(p *process) {
	// A stopped parent neither starts nor reaps children, so their ids stay theirs.
	if p.Signal(syscall.SIGSTOP) == nil {
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", p.Pid))
		for child := range strings.FieldsSeq(string(children)) {
			killChild(child)
		}
	}
	f.end(p, syscall.SIGKILL)
}

// killChild waits for the child's death, since PostgreSQL will not restart
// while any process is attached to its old shared memory.
func killChild(id string) {
	pid, err := strconv.Atoi(id)
	if err != nil || syscall.Kill(pid, syscall.SIGKILL) != nil {
		return
	}
	for {
		stat, err := os.ReadFile("/proc/" + id + "/stat")
		if err != nil || strings.Contains(string(stat), ") Z ") {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

func (f *folder) remove() {
	for len(f.processes) > 0 {
		f.end(f.processes[len(f.processes)-1], syscall.SIGQUIT)
	}
	_ = f.toJanitor.Close()
	_ = f.janitor.Wait() // fails only if remove was called before
}

// find looks on PATH, and then where Debian keeps the program.
func find(program, debianDir, debianPackage string) (string, error) {
	if path, err := exec.LookPath(program); err == nil {
		return filepath.EvalSymlinks(path)
	}
	if found, _ := filepath.Glob(filepath.Join(debianDir, program)); len(found) > 0 {
		return found[len(found)-1], nil
	}
	return "", fmt.Errorf(`%s is %w; run "apt-get install %s" or "brew install %[3]s"`, program, ErrNotInstalled, debianPackage)
}

// freePort picks one below the range of outgoing connections, any of which
// could otherwise take it while the server is stopped.
func freePort(ctx context.Context) (port int, err error) {
	for range 100 {
		port = 10_000 + rand.IntN(10_000)
		var listener net.Listener
		listener, err = new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint("127.0.0.1:", port))
		if err == nil {
			return port, listener.Close()
		}
	}
	return 0, err
}
