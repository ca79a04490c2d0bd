package teststore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/lastgood/lastgood/internal/testing/localnode"
)

// `go test` runs each package as a process of its own, and none lasts for the
// whole run. So the first to need the node starts a copy of itself as its keeper,
// which ends it when the go command ends.
const keeperEnv = "LASTGOOD_TEST_KEEPER"

// A run is one invocation of `go test`, or of a test binary.
type run struct {
	Dir string // where its processes meet
	PID int    // the process that lasts as long
}

// A report is what the keeper leaves for the run's processes.
type report struct {
	URL, Error string
	NoTools    bool
}

func init() {
	var r run
	if json.Unmarshal([]byte(os.Getenv(keeperEnv)), &r) == nil {
		r.keep()
		os.Exit(0)
	}
}

var sharedNode = sync.OnceValues(func() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	name, pid := fmt.Sprint(time.Now().UnixNano()), os.Getpid()
	// The go command builds a run's binaries in go-buildNNN/bNNN.
	if work := filepath.Base(filepath.Dir(filepath.Dir(self))); strings.HasPrefix(work, "go-build") {
		name, pid = work, os.Getppid()
	}
	return run{filepath.Join(tempDir, fmt.Sprintf("lastgood-node-%d-%s", pid, name)), pid}.join(self)
})

// tempDir is read before any test can change TMPDIR.
var tempDir = os.TempDir()

func (r run) reportFile() string { return filepath.Join(r.Dir, "report") }

// join returns the node's URL, after starting its keeper if no one has.
func (r run) join(self string) (string, error) {
	if err := os.MkdirAll(r.Dir, 0o700); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(r.Dir, "starting"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Unlock() //nolint:errcheck // ends with the process at the latest

	text, err := os.ReadFile(r.reportFile())
	if err != nil {
		if text, err = r.startKeeper(self); err != nil {
			return "", err
		}
	}
	var outcome report
	switch err := json.Unmarshal(text, &outcome); {
	case err != nil:
		return "", err
	case outcome.NoTools:
		return "", fmt.Errorf("%w%s", localnode.ErrTools, strings.TrimPrefix(outcome.Error, localnode.ErrTools.Error()))
	case outcome.Error != "":
		return "", errors.New(outcome.Error)
	}
	return outcome.URL, nil
}

func (r run) startKeeper(self string) ([]byte, error) {
	orders, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	// It gets none of our output, since the go command waits for that to be closed.
	keeper := exec.CommandContext(context.Background(), self)
	keeper.Env = append(os.Environ(), keeperEnv+"="+string(orders))
	if err := keeper.Start(); err != nil {
		return nil, err
	}
	exited := make(chan error, 1)
	go func() { exited <- keeper.Wait() }()
	for {
		select {
		case err := <-exited:
			return nil, errors.Join(errors.New("the process that keeps the test node ended early"), err)
		case <-time.After(100 * time.Millisecond):
			if text, err := os.ReadFile(r.reportFile()); err == nil {
				return text, nil
			}
		}
	}
}

// keep is the keeper's whole life.
func (r run) keep() {
	defer os.RemoveAll(r.Dir) //nolint:errcheck // no one is left to tell
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	go func() {
		for owner, err := os.FindProcess(r.PID); err == nil; err = owner.Signal(syscall.Signal(0)) {
			time.Sleep(100 * time.Millisecond)
		}
		stop()
	}()

	var outcome report
	if cluster, err := localnode.Start(ctx, r.Dir, localnode.Options{Version: Version()}); err != nil {
		outcome = report{Error: err.Error(), NoTools: errors.Is(err, localnode.ErrTools)}
	} else {
		defer cluster.Stop()
		outcome.URL = cluster.URL("lastgood")
	}
	text, err := json.Marshal(outcome)
	partial := r.reportFile() + ".partial"
	if err == nil && os.WriteFile(partial, text, 0o600) == nil && os.Rename(partial, r.reportFile()) == nil {
		<-ctx.Done()
	}
}
