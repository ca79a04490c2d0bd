package faults

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/middleware"
)

// survivesAFullDisk fills the disk twice: once until it is freed, and once
// until after Close.
func survivesAFullDisk(t *testing.T, path string, fill, free func(), words string) {
	// Each round outweighs all before it, so emptying the log cannot make room for it.
	const keys = 40
	s := start(t, teststore.Open(t, path), middleware.Options{CloseTimeout: time.Second})
	saveAll := func(prefix string, version int) {
		for key := range keys {
			s.save(fmt.Sprint(prefix, key), version, 5<<10<<(2*version))
		}
	}
	wantAll := func(prefix string, version int) {
		for key := range keys {
			s.want(fmt.Sprint(prefix, key), version)
		}
	}
	saveAll("before", 1)
	s.flush()

	fill()
	saveAll("during", 2)
	s.gone("before0")
	for began := time.Now(); s.stats().Retried == 0 && time.Since(began) < patience; {
		time.Sleep(10 * time.Millisecond)
	}
	wantWords(t, s.flushWithin(200*time.Millisecond), "had not reached the store", words)
	wantWords(t, s.log, "the store is refusing writes", words)
	s.want("before0", 0)
	s.want("before1", 1)
	wantAll("during", 2)

	free()
	s.flush()
	fill()
	saveAll("lost", 3)
	wantWords(t, s.cache.Close(), "lost", "answers")

	free()
	s = start(t, teststore.Open(t, path), middleware.Options{})
	s.want("before0", 0)
	s.want("before1", 1)
	wantAll("during", 2)
}

func TestTheEmbeddedStoreSurvivesAFileSizeLimit(t *testing.T) {
	if role() == "" {
		output, err := child(t, t.Name(), "limited").CombinedOutput()
		wantPass(t, output, err)
		return
	}
	var usual syscall.Rlimit
	testrig.Check(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	path := teststore.SQLite(t)
	survivesAFullDisk(t, path, func() {
		// Part of the next transaction fits.
		size := testrig.Must(os.Stat(path+"-wal")).Size() + 10<<10
		testrig.Check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(size), Max: usual.Max}))
	}, func() {
		testrig.Check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual))
	}, "disk I/O error")
}

func TestTheEmbeddedStoreSurvivesAFullDisk(t *testing.T) {
	const refused = 77
	if role() == "" {
		// In namespaces of its own, the child's mount needs no privilege and dies with it.
		cmd := child(t, t.Name(), t.TempDir())
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		output, err := cmd.CombinedOutput()
		if exit, ran := errors.AsType[*exec.ExitError](err); err != nil && (!ran || exit.ExitCode() == refused) {
			t.Skipf("this system does not let a test mount a small disk: %v", err)
		}
		wantPass(t, output, err)
		return
	}
	if syscall.Mount("tmpfs", role(), "tmpfs", 0, "size=16m") != nil {
		os.Exit(refused)
	}
	ballast := filepath.Join(role(), "ballast")
	survivesAFullDisk(t, filepath.Join(role(), "lastgood.db"), func() {
		if err := os.WriteFile(ballast, make([]byte, 16<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("the disk is not full: %v", err)
		}
	}, func() { testrig.Check(t, os.Remove(ballast)) }, "disk is full")
}
