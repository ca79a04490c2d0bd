package localnode

import (
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestUnsuitableJavaIsNamed(t *testing.T) {
	home := t.TempDir()
	script := []byte("#!/bin/sh\necho 'openjdk version \"25.0.1\" 2025-10-21' >&2\n")
	if err := errors.Join(os.Mkdir(filepath.Join(home, "bin"), 0o700), os.WriteFile(filepath.Join(home, "bin", "java"), script, 0o700)); err != nil {
		t.Fatal(err)
	}
	t.Setenv("JAVA_HOME", home)
	for version, want := range map[string]string{"": "needs Java 17", "4.1.10": "needs Java 11"} {
		_, err := Start(t.Context(), t.TempDir(), Options{Version: version})
		if !errors.Is(err, ErrTools) || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "is Java 25") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestPortInUseIsRefused(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close() //nolint:errcheck // never used
	c := &Cluster{opts: Options{Port: listener.Addr().(*net.TCPAddr).Port}}
	c.Nodes = []*Node{{cluster: c}}
	if err := c.choosePort(t.Context()); err == nil || !strings.Contains(err.Error(), "choose another port") {
		t.Errorf("got %v", err)
	}
}

// When a process dies, all that its children see is the end of their input.
func TestSupervisorKillsItsChildWhenItsInputEnds(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "sh", "-c", supervisor, "test", "sh", "-c", "echo up; exec sleep 3600")
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadFull(out, make([]byte, len("up\n"))); err != nil {
		t.Fatal(err)
	}
	_ = in.Close()
	// The output ends only once the child, which shares it, is gone.
	if rest, err := io.ReadAll(out); err != nil || len(rest) > 0 {
		t.Errorf("got %q, %v", rest, err)
	}
	_ = cmd.Wait() // its status is that of its last command
}
