package sqlite

import (
	"bufio"
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/lastgood/lastgood/internal/testing/testrig"
)

func contents(t *testing.T, dir string) map[string][]byte {
	t.Helper()
	entries, err := os.ReadDir(dir)
	testrig.Check(t, err)
	files := map[string][]byte{}
	for _, entry := range entries {
		files[entry.Name()], _ = os.ReadFile(filepath.Join(dir, entry.Name())) // a directory has none
	}
	return files
}

func runSQL(t *testing.T, path, statement string) {
	t.Helper()
	db, err := sql.Open("sqlite", path)
	testrig.Check(t, err)
	_, err = db.ExecContext(t.Context(), statement)
	testrig.Check(t, errors.Join(err, db.Close()))
}

func TestRefusalsNameTheCauseAndChangeNothing(t *testing.T) {
	holding := func(text string) func(*testing.T, string) {
		return func(t *testing.T, path string) { testrig.Check(t, os.WriteFile(path, []byte(text), 0o644)) }
	}
	for name, c := range map[string]struct {
		arrange   func(t *testing.T, path string)
		below     string
		mustExist bool
		want      string
	}{
		"directory":       {arrange: func(t *testing.T, path string) { testrig.Check(t, os.Mkdir(path, 0o700)) }, want: "is a directory"},
		"no directory":    {arrange: func(*testing.T, string) {}, below: "x.db", want: "directory does not exist"},
		"below a file":    {arrange: holding("x"), below: "x.db", want: "not a directory"},
		"one byte":        {arrange: holding("\n"), want: "not a lastgood store"},
		"text":            {arrange: holding(strings.Repeat("dear diary\n", 500)), want: "not a lastgood store"},
		"missing":         {arrange: func(*testing.T, string) {}, mustExist: true, want: "no store there"},
		"empty, required": {arrange: holding(""), mustExist: true, want: "no store there"},
		"another's database": {want: "not a lastgood store", arrange: func(t *testing.T, path string) {
			runSQL(t, path, "CREATE TABLE cells (x)")
		}},
		"another's database with a log": {want: "not a lastgood store", arrange: func(t *testing.T, path string) {
			runSQL(t, path, "PRAGMA journal_mode = WAL; CREATE TABLE cells (x)")
		}},
		"newer format": {want: "upgrade lastgood", arrange: func(t *testing.T, path string) {
			testrig.Check(t, mustOpen(t, path).Close())
			runSQL(t, path, "PRAGMA user_version = 2")
		}},
		"cut short": {want: "damaged", arrange: func(t *testing.T, path string) {
			testrig.Check(t, errors.Join(mustOpen(t, path).Close(), os.Truncate(path, 5000)))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			path := newPath(t)
			c.arrange(t, path)
			before := contents(t, filepath.Dir(path))
			_, err := Open(filepath.Join(path, c.below), &Options{MustExist: c.mustExist})
			if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), path) {
				t.Errorf("got %v, want an error with the path and %q", err, c.want)
			}
			if diff := cmp.Diff(before, contents(t, filepath.Dir(path))); diff != "" {
				t.Errorf("the directory changed:\n%s", diff)
			}
		})
	}
}

func TestPathsThatAreNoFile(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, path := range []string{"", ":memory:"} {
		if _, err := Open(path, nil); err == nil || !strings.Contains(err.Error(), "needs the path of a file") {
			t.Errorf("Open(%q) = %v", path, err)
		}
	}
}

func TestUnwritablePaths(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root may write anywhere")
	}
	readOnlyFile, inReadOnlyDir := newPath(t), newPath(t)
	dir := filepath.Dir(inReadOnlyDir)
	testrig.Check(t, errors.Join(mustOpen(t, readOnlyFile).Close(), mustOpen(t, inReadOnlyDir).Close(), os.Chmod(readOnlyFile, 0o400), os.Chmod(dir, 0o500)))
	t.Cleanup(func() { testrig.Check(t, os.Chmod(dir, 0o700)) })
	for _, path := range []string{readOnlyFile, inReadOnlyDir, filepath.Join(dir, "new.db")} {
		if _, err := Open(path, nil); !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), "write to") {
			t.Errorf("Open(%q) = %v, want a permission error with its fix", path, err)
		}
	}
}

func TestFilesArePrivateAndNamedAsGiven(t *testing.T) {
	for _, name := range []string{"touched.db", "a b.db", "what?mode=memory", "a#b", "100%25", "file:x.db", "данные.db"} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			if name == "touched.db" {
				testrig.Check(t, os.WriteFile(name, nil, 0o644))
			}
			write(t, openWithTable(t, name), put(0, 1, []byte("x")))
			got, want := map[string]fs.FileMode{}, map[string]fs.FileMode{}
			for file := range contents(t, ".") {
				info, err := os.Stat(file)
				testrig.Check(t, err)
				got[file] = info.Mode()
			}
			for _, suffix := range []string{"", "-wal", "-shm", "-lock"} {
				want[name+suffix] = 0o600
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestRacingOpensMakeOneStore(t *testing.T) {
	for range 10 {
		path := newPath(t)
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				s, err := Open(path, nil)
				if err == nil {
					err = s.Close()
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
	}
}

const childEnv = "LASTGOOD_TEST_WRITER"

func numbered(i int) []byte { return bytes.Repeat(fmt.Append(nil, i), 300) }

// The child takes the schema lock, then writes, and prints each acknowledgement.
func TestKilledProcessLosesNoWriteAndFreesTheLock(t *testing.T) {
	if path := os.Getenv(childEnv); path != "" {
		s := openWithTable(t, path)
		_, err := s.Lock(t.Context())
		testrig.Check(t, err)
		for i := range 100_000 {
			write(t, s, put(i, 1, numbered(i)))
			fmt.Println(i)
		}
		return
	}
	path := newPath(t)
	s := openWithTable(t, path)
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childEnv+"="+path)
	out, err := child.StdoutPipe()
	testrig.Check(t, errors.Join(err, child.Start()))

	acknowledged := 0
	for lines := bufio.NewScanner(out); lines.Scan(); acknowledged++ {
		if lines.Text() != strconv.Itoa(acknowledged) {
			t.Fatalf("the child said: %s", lines.Text())
		}
		if !bytes.Equal(cellAt(t, s, acknowledged), numbered(acknowledged)) {
			t.Fatalf("write %d of the other process is not visible", acknowledged)
		}
		switch acknowledged {
		case 20:
			write(t, s, put(-1, 1, numbered(-1)))
		case 100:
			testrig.Check(t, child.Process.Kill())
		}
	}
	if err := child.Wait(); err == nil || acknowledged <= 100 {
		t.Fatalf("the child ended after %d writes with %v", acknowledged, err)
	}

	// A copy has had no clean close, and must be recovered from its log.
	copied := t.TempDir()
	testrig.Check(t, os.CopyFS(copied, os.DirFS(filepath.Dir(path))))
	for _, path := range []string{path, filepath.Join(copied, filepath.Base(path))} {
		reopened := openWithTable(t, path)
		for i := -1; i < acknowledged; i++ {
			if !bytes.Equal(cellAt(t, reopened, i), numbered(i)) {
				t.Fatalf("write %d of %d is lost", i, acknowledged)
			}
		}
	}
}
