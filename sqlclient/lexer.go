package sqlclient

import (
	"database/sql/driver"
	"reflect"
	"strings"
)

// A dialect says where a database's strings and comments end. A word that one
// database takes for text, another may run.
type dialect struct {
	postgres  bool // $tag$ and E'' strings, and comments that nest
	mysql     bool // # comments, /*! code */, and -- only before a space
	brackets  bool // [names], as in SQLite and SQL Server
	backslash bool // it escapes a quote, which is a setting in PostgreSQL and MySQL
}

// A family is the databases that a driver may be talking to.
type family uint8

const (
	anyFamily family = iota
	postgresFamily
	mysqlFamily
)

var dialects = [...][]dialect{
	anyFamily: {
		{postgres: true},
		{postgres: true, backslash: true},
		{mysql: true},
		{mysql: true, backslash: true},
		{brackets: true},
	},
	postgresFamily: {{postgres: true}, {postgres: true, backslash: true}},
	mysqlFamily:    {{mysql: true}, {mysql: true, backslash: true}},
}

func familyOf(d driver.Driver) family {
	t := reflect.TypeOf(d)
	if t == nil {
		return anyFamily
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch path := t.PkgPath(); {
	case strings.HasPrefix(path, "github.com/jackc/pgx/"), path == "github.com/lib/pq":
		return postgresFamily
	case path == "github.com/go-sql-driver/mysql":
		return mysqlFamily
	}
	return anyFamily
}

type tokenKind uint8

const (
	endToken    tokenKind = iota
	wordToken             // a keyword or a bare name, in lower case
	nameToken             // a quoted name, without its quotes
	valueToken            // a string or a number
	symbolToken           // any other byte
)

type token struct {
	kind tokenKind
	text string
}

// is reports whether t is the keyword or the symbol.
func (t token) is(text string) bool {
	return (t.kind == wordToken || t.kind == symbolToken) && t.text == text
}

// A lexer splits SQL into tokens, in one pass.
type lexer struct {
	dialect
	rest         string
	unterminated bool // a string or a comment has no end, so the dialect would refuse the text
}

func (l *lexer) next() token {
	l.skipSpace()
	if l.rest == "" {
		return token{}
	}
	switch c := l.rest[0]; {
	case c == '\'':
		return token{valueToken, l.quoted('\'', l.backslash)}
	case c == '"':
		return token{nameToken, l.quoted('"', l.backslash && l.mysql)}
	case c == '`' && !l.postgres:
		return token{nameToken, l.quoted('`', false)}
	case c == '[' && l.brackets:
		return token{nameToken, l.quoted(']', false)}
	case c == '$' && l.postgres:
		return l.dollar()
	case isDigit(c):
		return token{valueToken, l.number()}
	case isLetter(c):
		word := strings.ToLower(l.take(l.span(0, isWordByte)))
		if word == "e" && l.postgres && strings.HasPrefix(l.rest, "'") {
			return token{valueToken, l.escapedString()}
		}
		return token{wordToken, word}
	}
	return token{symbolToken, l.take(1)}
}

func (l *lexer) skipSpace() {
	for l.rest != "" {
		switch {
		case l.rest[0] <= ' ':
			l.take(1)
		case l.atLineComment():
			// Only PostgreSQL ends a line at a carriage return.
			l.take(l.span(0, func(c byte) bool { return c != '\n' && (c != '\r' || !l.postgres) }))
		case l.mysql && (strings.HasPrefix(l.rest, "/*!") || strings.HasPrefix(l.rest, "/*M!")):
			// The server runs what follows the version number.
			l.take(l.span(strings.IndexByte(l.rest, '!')+1, isDigit))
		case strings.HasPrefix(l.rest, "/*"):
			l.skipComment()
		default:
			return
		}
	}
}

func (l *lexer) atLineComment() bool {
	if l.rest[0] == '#' {
		return l.mysql
	}
	return strings.HasPrefix(l.rest, "--") && (!l.mysql || len(l.rest) == 2 || l.rest[2] <= ' ')
}

func (l *lexer) skipComment() {
	depth := 1
	for i := 2; i+1 < len(l.rest); i++ {
		if pair := l.rest[i : i+2]; pair == "*/" {
			depth--
			i++
		} else if pair == "/*" && l.postgres {
			depth++
			i++
		}
		if depth == 0 {
			l.take(i + 1)
			return
		}
	}
	l.fail()
}

// quoted returns what is between the quotes. A doubled quote does not end it.
func (l *lexer) quoted(quote byte, backslash bool) string {
	for i := 1; i < len(l.rest); i++ {
		c := l.rest[i]
		if c == '\\' && backslash || c == quote && quote != ']' && i+1 < len(l.rest) && l.rest[i+1] == quote {
			i++
		} else if c == quote {
			return l.take(i + 1)[1:i]
		}
	}
	return l.fail()
}

// escapedString reads PostgreSQL's E'...'. A string that follows it continues it,
// with the same escapes.
func (l *lexer) escapedString() string {
	text := l.quoted('\'', true)
	for l.skipSpace(); strings.HasPrefix(l.rest, "'"); l.skipSpace() {
		l.quoted('\'', true)
	}
	return text
}

// dollar reads $tag$...$tag$, or the sign of a parameter such as $1.
func (l *lexer) dollar() token {
	end := l.span(1, func(c byte) bool { return isLetter(c) || isDigit(c) })
	if end == len(l.rest) || l.rest[end] != '$' || isDigit(l.rest[1]) {
		return token{symbolToken, l.take(1)}
	}
	tag := l.take(end + 1)
	text, rest, ok := strings.Cut(l.rest, tag)
	if !ok {
		return token{valueToken, l.fail()}
	}
	l.rest = rest
	return token{valueToken, text}
}

// number stops before a letter, since a keyword may follow it at once: 1e0FOR UPDATE.
func (l *lexer) number() string {
	end := l.span(0, func(c byte) bool { return isDigit(c) || c == '.' })
	if end+1 < len(l.rest) && l.rest[end]|0x20 == 'e' && isDigit(l.rest[end+1]) {
		end = l.span(end+1, isDigit)
	}
	return l.take(end)
}

// span returns the index of the first byte from start on that is not in the set.
func (l *lexer) span(start int, in func(byte) bool) int {
	for start < len(l.rest) && in(l.rest[start]) {
		start++
	}
	return start
}

func (l *lexer) take(n int) string {
	taken := l.rest[:n]
	l.rest = l.rest[n:]
	return taken
}

func (l *lexer) fail() string {
	l.unterminated = true
	return l.take(len(l.rest))
}

func isDigit(c byte) bool    { return '0' <= c && c <= '9' }
func isLetter(c byte) bool   { return 'a' <= c|0x20 && c|0x20 <= 'z' || c == '_' || c >= 0x80 }
func isWordByte(c byte) bool { return isLetter(c) || isDigit(c) || c == '$' }
