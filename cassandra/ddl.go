package cassandra

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/lastgood/lastgood/store/storeutil"
)

// bootstrap runs the two statements that no lock can guard. Racers all run the
// same ones; the table has a fixed id, or each node would give it its own.
func (s *Store) bootstrap(ctx context.Context, c *conn) error {
	exists, err := s.checkKeyspace(ctx, c)
	if err != nil {
		return err
	}
	if !exists {
		if err := s.changeSchema(ctx, c, s.createKeyspace(), func() (bool, error) { return s.checkKeyspace(ctx, c) }); err != nil {
			return err
		}
	}
	hasTable := func() (bool, error) { return s.hasTable(ctx, c, storeutil.LeaseTable) }
	table := s.qualified(storeutil.LeaseTable)
	id := sha256.Sum256([]byte(table))
	return s.changeSchema(ctx, c, fmt.Sprintf(`CREATE TABLE IF NOT EXISTS %s ("name" text PRIMARY KEY, "owner" text, "fields" int) WITH id = %x-%x-%x-%x-%x`,
		table, id[:4], id[4:6], id[6:8], id[8:10], id[10:16]), hasTable)
}

// changeSchema runs one statement between two agreements, unless done says that
// there is no need, and reads its effect back.
func (s *Store) changeSchema(ctx context.Context, c *conn, cql string, done func() (bool, error)) error {
	before, err := s.agree(ctx, c, "")
	if err != nil {
		return err
	}
	if ok, err := done(); ok || err != nil {
		return err
	}
	failure := explain(c.ddl(ctx, cql))
	if isRefusal(failure) {
		before = ""
	}
	// A statement that timed out may have worked, and one that was refused may have lost a race.
	if _, err := s.agree(ctx, c, before); err != nil {
		return errors.Join(failure, err)
	}
	if ok, err := done(); ok || err != nil {
		return err
	}
	if failure == nil {
		failure = errors.New("cassandra: the statement left no trace")
	}
	return fmt.Errorf("%w, in: %s", failure, cql)
}
