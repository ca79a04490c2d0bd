DO $setup$ BEGIN
-- Instances that start together take turns, and the later ones find the work done.
PERFORM pg_advisory_xact_lock(1279741764);
IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '{name}') THEN
  CREATE SCHEMA {schema};
END IF;
IF EXISTS (SELECT FROM pg_tables WHERE schemaname = '{name}' AND tablename = 'lastgood_store') THEN
  RETURN;
END IF;

CREATE TABLE {schema}.lastgood_store (format int PRIMARY KEY, lock_owner text, lock_until timestamptz);
INSERT INTO {schema}.lastgood_store VALUES (1);
CREATE TABLE {schema}.types (name text PRIMARY KEY, fields jsonb NOT NULL);
CREATE TABLE {schema}.tables (id int PRIMARY KEY, name text NOT NULL UNIQUE, cell text NOT NULL);

-- A null cell is a tombstone. due is when a cell expires, or a tombstone may go.
CREATE TABLE {schema}.cells (stamp bigint NOT NULL, due timestamptz NOT NULL, key bytea PRIMARY KEY, cell bytea)
  WITH (autovacuum_vacuum_scale_factor = 0.05, toast.autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON {schema}.cells (due);

-- Range deletes. They never overlap, so one search finds the one over a key.
CREATE TABLE {schema}.erased (stamp bigint NOT NULL, due timestamptz NOT NULL, low bytea PRIMARY KEY, high bytea NOT NULL);
CREATE INDEX ON {schema}.erased (due);

-- write applies range deletes, and then cells and tombstones, which must be in
-- key order so that two calls cannot deadlock. It needs READ COMMITTED.
CREATE FUNCTION {schema}.write(
  table_ids int[], tombstone_seconds int,
  lows bytea[], highs bytea[], range_stamps bigint[],
  keys bytea[], stamps bigint[], ttl_seconds int[], new_cells bytea[]
) RETURNS void LANGUAGE plpgsql AS $write$
DECLARE
  lock_class int := '{schema}.cells'::regclass::oid::int;
  forget_at timestamptz := now() + tombstone_seconds * interval '1 second';
  r record;
  cut record;
  edge bytea;
BEGIN
  -- A put and a range delete that ran side by side would each miss the other's
  -- rows. So a range delete has its tables to itself, and puts share them.
  PERFORM CASE WHEN cardinality(lows) > 0 THEN pg_advisory_xact_lock(lock_class, id)
    ELSE pg_advisory_xact_lock_shared(lock_class, id) END
  FROM (SELECT id FROM unnest(table_ids) AS id ORDER BY id) AS sorted;
  IF (SELECT count(*) FROM {schema}.tables WHERE id = ANY (table_ids)) < cardinality(table_ids) THEN
    RAISE undefined_table USING MESSAGE = 'a table has gone from the store';
  END IF;

  FOR r IN SELECT * FROM unnest(lows, highs, range_stamps) AS given (low, high, stamp) LOOP
    DELETE FROM {schema}.cells WHERE key >= r.low AND key < r.high AND stamp <= r.stamp;
    -- Cut the ranges that cross an end of r, so that each lies in r or outside it.
    FOREACH edge IN ARRAY ARRAY[r.low, r.high] LOOP
      SELECT * INTO cut FROM {schema}.erased WHERE low < edge ORDER BY low DESC LIMIT 1;
      IF cut.high > edge THEN
        UPDATE {schema}.erased SET high = edge WHERE low = cut.low;
        INSERT INTO {schema}.erased VALUES (cut.stamp, cut.due, edge, cut.high);
      END IF;
    END LOOP;
    -- r replaces the older ranges in it. The newer ones now stand for r too, and r fills the gaps between them.
    DELETE FROM {schema}.erased WHERE low >= r.low AND low < r.high AND stamp <= r.stamp;
    UPDATE {schema}.erased SET due = greatest(due, forget_at) WHERE low >= r.low AND low < r.high;
    INSERT INTO {schema}.erased
    SELECT r.stamp, forget_at, gap.low, gap.high FROM (
      SELECT lag(newer.high, 1, r.low) OVER (ORDER BY newer.low) AS low, newer.low AS high
      FROM (SELECT low, high FROM {schema}.erased WHERE low >= r.low AND low < r.high UNION ALL SELECT r.high, NULL) AS newer
    ) AS gap WHERE gap.low < gap.high;
  END LOOP;

  -- The higher stamp wins, then a delete, then the greater bytes.
  INSERT INTO {schema}.cells AS stored
  SELECT given.stamp,
    CASE WHEN given.cell IS NULL THEN forget_at WHEN given.ttl = 0 THEN 'infinity' ELSE now() + given.ttl * interval '1 second' END,
    given.key, given.cell
  FROM (SELECT unnest(keys) AS key, unnest(stamps) AS stamp, unnest(ttl_seconds) AS ttl, unnest(new_cells) AS cell) AS given
  WHERE (SELECT e.high > given.key AND e.stamp >= given.stamp FROM {schema}.erased AS e
    WHERE e.low <= given.key ORDER BY e.low DESC LIMIT 1) IS NOT TRUE
  ON CONFLICT (key) DO UPDATE SET stamp = excluded.stamp, due = excluded.due, cell = excluded.cell
  WHERE excluded.stamp > stored.stamp OR excluded.stamp = stored.stamp AND (excluded.cell IS NULL OR excluded.cell >= stored.cell);
END $write$;
END $setup$
