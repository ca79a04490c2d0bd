package sqlclient

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"strconv"
)

// This file calls a driver as database/sql would: through whichever of the
// optional interfaces it has, the deprecated ones included.

// isSkip compares as database/sql does, which never unwraps ErrSkip.
func isSkip(err error) bool { return err == driver.ErrSkip } //nolint:errorlint // see above

// convertArgs returns a copy of args as the driver wants them. s is nil for a
// statement that is not prepared.
func convertArgs(c driver.Conn, s driver.Stmt, args []driver.NamedValue) ([]driver.NamedValue, error) {
	checker, ok := s.(driver.NamedValueChecker)
	if !ok {
		checker, _ = c.(driver.NamedValueChecker)
	}
	converted := make([]driver.NamedValue, 0, len(args))
	for _, given := range args {
		given.Ordinal = len(converted) + 1
		converted = append(converted, given)
		arg := &converted[len(converted)-1]
		err := driver.ErrSkip
		if checker != nil {
			err = checker.CheckNamedValue(arg)
		}
		if isSkip(err) {
			arg.Value, err = convertValue(s, arg)
		}
		if errors.Is(err, driver.ErrRemoveArgument) {
			converted = converted[:len(converted)-1]
		} else if err != nil {
			return nil, argumentError{fmt.Errorf("sql: converting argument %s type: %w", describeArg(arg), err)}
		}
	}
	if s != nil && s.NumInput() >= 0 && s.NumInput() != len(converted) {
		return nil, argumentError{fmt.Errorf("sql: expected %d arguments, got %d", s.NumInput(), len(converted))}
	}
	return converted, nil
}

// An argumentError is the caller's mistake, and says nothing about the database.
type argumentError struct{ error }

func (e argumentError) Unwrap() error { return e.error }

func convertValue(s driver.Stmt, arg *driver.NamedValue) (driver.Value, error) {
	columns, ok := s.(driver.ColumnConverter) //nolint:staticcheck // drivers still have it
	if !ok || s.NumInput() >= 0 && arg.Ordinal > s.NumInput() {
		return driver.DefaultParameterConverter.ConvertValue(arg.Value)
	}
	value := arg.Value
	if _, ok := value.(driver.Valuer); ok {
		var err error
		if value, err = driver.DefaultParameterConverter.ConvertValue(value); err != nil {
			return nil, err
		}
	}
	return columns.ColumnConverter(arg.Ordinal - 1).ConvertValue(value)
}

func describeArg(arg *driver.NamedValue) string {
	if arg.Name != "" {
		return "with name " + strconv.Quote(arg.Name)
	}
	return "$" + strconv.Itoa(arg.Ordinal)
}

// withoutContext calls a driver method from before contexts and named arguments.
func withoutContext[T any](ctx context.Context, args []driver.NamedValue, f func([]driver.Value) (T, error)) (T, error) {
	var none T
	values := make([]driver.Value, len(args))
	for i, arg := range args {
		if arg.Name != "" {
			return none, argumentError{errors.New("sql: the driver does not support named arguments")}
		}
		values[i] = arg.Value
	}
	if err := ctx.Err(); err != nil {
		return none, err
	}
	return f(values)
}

// execOnConn returns driver.ErrSkip if the statement must be prepared first.
func execOnConn(ctx context.Context, c driver.Conn, query string, args []driver.NamedValue) (driver.Result, error) {
	execer, hasContext := c.(driver.ExecerContext)
	older, hasOlder := c.(driver.Execer) //nolint:staticcheck // drivers still have it
	if !hasContext && !hasOlder {
		return nil, driver.ErrSkip
	}
	args, err := convertArgs(c, nil, args)
	if err != nil {
		return nil, err
	}
	if hasContext {
		return execer.ExecContext(ctx, query, args)
	}
	return withoutContext(ctx, args, func(v []driver.Value) (driver.Result, error) { return older.Exec(query, v) })
}

// queryOnConn returns driver.ErrSkip if the statement must be prepared first.
func queryOnConn(ctx context.Context, c driver.Conn, query string, args []driver.NamedValue) (driver.Rows, error) {
	queryer, hasContext := c.(driver.QueryerContext)
	older, hasOlder := c.(driver.Queryer) //nolint:staticcheck // drivers still have it
	if !hasContext && !hasOlder {
		return nil, driver.ErrSkip
	}
	args, err := convertArgs(c, nil, args)
	if err != nil {
		return nil, err
	}
	if hasContext {
		return queryer.QueryContext(ctx, query, args)
	}
	return withoutContext(ctx, args, func(v []driver.Value) (driver.Rows, error) { return older.Query(query, v) })
}

func execOnStmt(ctx context.Context, c driver.Conn, s driver.Stmt, args []driver.NamedValue) (driver.Result, error) {
	args, err := convertArgs(c, s, args)
	if err != nil {
		return nil, err
	}
	if execer, ok := s.(driver.StmtExecContext); ok {
		return execer.ExecContext(ctx, args)
	}
	return withoutContext(ctx, args, s.Exec) //nolint:staticcheck // the driver has nothing newer
}

func queryOnStmt(ctx context.Context, c driver.Conn, s driver.Stmt, args []driver.NamedValue) (driver.Rows, error) {
	args, err := convertArgs(c, s, args)
	if err != nil {
		return nil, err
	}
	if queryer, ok := s.(driver.StmtQueryContext); ok {
		return queryer.QueryContext(ctx, args)
	}
	return withoutContext(ctx, args, s.Query) //nolint:staticcheck // the driver has nothing newer
}

func prepare(ctx context.Context, c driver.Conn, query string) (driver.Stmt, error) {
	if preparer, ok := c.(driver.ConnPrepareContext); ok {
		return preparer.PrepareContext(ctx, query)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return c.Prepare(query)
}

func begin(ctx context.Context, c driver.Conn, opts driver.TxOptions) (driver.Tx, error) {
	if beginner, ok := c.(driver.ConnBeginTx); ok {
		return beginner.BeginTx(ctx, opts)
	}
	if opts != (driver.TxOptions{}) {
		return nil, errors.New("sql: the driver supports neither isolation levels nor read-only transactions")
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return c.Begin() //nolint:staticcheck // the driver has nothing newer
}
