package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	applicationID = 0x4c474f44 // "LGOD", in the file's header
	format        = 1
	fileMode      = 0o600 // SQLite gives its -wal and -shm files the same
	minFileBytes  = 512   // SQLite's smallest page
)

// Cells lie in order of arrival and only the small index is ordered by key, as
// keys are hashes and would scatter the writes. A null cell is a tombstone. due
// is when a cell expires or a tombstone may go, in milliseconds since 1970.
// The ranges in erased never overlap, so one seek finds the one over a key.
const tablesSQL = `
CREATE TABLE types (name TEXT PRIMARY KEY, fields TEXT NOT NULL);
CREATE TABLE tables (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, cell TEXT NOT NULL);
CREATE TABLE cells (key BLOB UNIQUE, stamp INTEGER, due INTEGER, cell BLOB);
CREATE INDEX cells_due ON cells (due);
CREATE TABLE erased (low BLOB PRIMARY KEY, high BLOB, stamp INTEGER, due INTEGER) WITHOUT ROWID;
CREATE INDEX erased_due ON erased (due);`

var (
	errForeign = errors.New("the file is not a lastgood store, and was left as it is; give another path")
	errMissing = fmt.Errorf("no store there (%w); check the path", fs.ErrNotExist)
	errWrite   = fmt.Errorf("%w; this user must be able to write to the file and to its directory", fs.ErrPermission)
)

// creating keeps one Open from locking a new file that another has yet to
// close: closing any descriptor drops all of the process's POSIX locks on it.
// For the same reason, only SQLite ever opens a file that exists.
var creating sync.Mutex

// claim makes sure that there is a file at path, and returns its real name.
func claim(path string, mustExist bool) (string, error) {
	if path == "" || path == ":memory:" {
		return "", errors.New(`the store needs the path of a file, such as "lastgood.db"`)
	}
	creating.Lock()
	defer creating.Unlock()
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && mustExist:
		return "", errMissing
	case errors.Is(err, fs.ErrNotExist):
		err = create(path)
	case err != nil:
	case info.IsDir():
		err = fmt.Errorf("it is a directory; name a file in it, such as %q", filepath.Join(path, "lastgood.db"))
	case !info.Mode().IsRegular(), info.Size() > 0 && info.Size() < minFileBytes:
		err = errForeign // SQLite would take a file of one byte for an empty one
	}
	if err != nil {
		return "", err
	}
	if path, err = filepath.Abs(path); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

func create(path string) error {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, fileMode)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("its directory does not exist; create it first: %w", err)
	} else if err != nil {
		return fmt.Errorf("cannot create the file; choose a directory that this user can write to: %w", err)
	}
	return file.Close()
}

func connect(path string, connections int, pragmas ...string) (*sql.DB, error) {
	query := url.Values{"mode": {"rw"}, "_txlock": {"immediate"}, "_pragma": pragmas}
	// A Windows path needs a slash before its drive.
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: query.Encode()}
	db, err := sql.Open("sqlite", uri.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db, nil
}

// adopt checks that the file is a store, or makes one of it if it is blank. It
// also turns on the write-ahead log, which a copy made by VACUUM INTO lacks.
func (s *Store) adopt(mustExist bool) error {
	ctx, cancel := context.WithTimeout(s.life, time.Minute)
	defer cancel()
	state, err := s.inspect(ctx)
	if err != nil || state.ready() {
		return err
	}
	if state.blank && mustExist {
		return errMissing
	}
	// SQLite does not wait for a rival when it switches to its write-ahead log.
	lock, err := s.Lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Unlock(ctx) //nolint:errcheck // the store is made, or its own error matters more
	if state, err = s.inspect(ctx); err != nil || state.ready() {
		return err
	}
	if err := makePrivate(s.path, state.blank); err != nil {
		return err
	}
	if _, err := s.writer.ExecContext(ctx, "PRAGMA journal_mode = WAL"); err != nil || !state.blank {
		return err
	}
	return s.update(ctx, func(tx *sql.Tx) error {
		header := fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d;", applicationID, format)
		_, err := tx.ExecContext(ctx, tablesSQL+header)
		return err
	})
}

// makePrivate closes a new store to other users, and also a restored copy that is
// open to all, as the usual umask leaves it. Any other mode is the owner's choice.
func makePrivate(path string, blank bool) error {
	info, err := os.Stat(path)
	if err != nil || !blank && info.Mode()&0o004 == 0 {
		return err
	}
	err = os.Chmod(path, fileMode)
	if !blank && errors.Is(err, fs.ErrPermission) {
		return nil // another user owns the copy, and shares it
	}
	return err
}

type fileState struct {
	blank   bool
	journal string
}

func (f fileState) ready() bool { return !f.blank && f.journal == "wal" }

func (s *Store) inspect(ctx context.Context) (state fileState, err error) {
	conn, err := s.writer.Conn(ctx)
	if err != nil {
		return state, err
	}
	defer conn.Close() //nolint:errcheck // only returns it to the pool
	var id, version, objects int
	err = conn.QueryRowContext(ctx, `SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_application_id, pragma_user_version`).Scan(&id, &version, &objects)
	state.blank = id == 0 && version == 0 && objects == 0
	switch {
	case err != nil:
		return state, err
	case !state.blank && id != applicationID:
		return state, errForeign
	case version > format:
		return state, fmt.Errorf("the store has format %d and this release reads format %d; "+
			"upgrade lastgood, or give another path", version, format)
	}
	if err := conn.QueryRowContext(ctx, "PRAGMA journal_mode").Scan(&state.journal); err != nil {
		return state, err
	}
	// SQLite opens a file that it cannot write to without a word.
	return state, conn.Raw(func(driverConn any) error {
		readOnly, err := driverConn.(interface{ IsReadOnly(string) (bool, error) }).IsReadOnly("main")
		if readOnly {
			return errWrite
		}
		return err
	})
}

// explain adds the fix to an error that SQLite gave on opening a file.
func explain(err error) error {
	failure, ok := errors.AsType[*sqlite.Error](err)
	if !ok {
		return err
	}
	switch failure.Code() & 0xff { // the rest of the code is detail
	case sqlite3.SQLITE_NOTADB:
		return errForeign
	case sqlite3.SQLITE_CORRUPT:
		return fmt.Errorf("the file is damaged; restore it, or move it away to start empty: %w", err)
	case sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM:
		return fmt.Errorf("%w: %w", errWrite, err)
	}
	return err
}
