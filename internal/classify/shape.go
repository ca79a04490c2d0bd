package classify

import (
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
)

// shape says where an error type keeps its codes. An interface cannot describe
// most of them without importing their SDK, so each type is searched once.
type shape struct {
	pkg      string
	hasCodes bool // it has some field or method of those below

	statuses       members // HTTP
	likelyStatuses members // numbers that are believed only if they spell an HTTP failure
	headers        members
	grpcCode       member
	codeMethod     member  // Connect, Twirp, etcd
	codeNames      members // a service's own code, such as "NoSuchKey"
	reasons        member  // a list, whose elements have a reason
	reason         member
	number         members // a database's error number
	sqlState       member  // MySQL's, an array

	waits       members // durations
	waitSeconds member
	details     members // of a gRPC or Connect status

	attempts, final member

	// rateLimit marks types like go-github's RateLimitError, whose made-up 403
	// has no headers when the client refuses a call by itself.
	rateLimit    bool
	notFound     bool // as ent generates
	tokenClient  bool
	awsOperation bool
}

// tokenClients are the packages whose errors come from fetching a credential.
var tokenClients = []string{
	"golang.org/x/oauth2", "cloud.google.com/go/auth", "cloud.google.com/go/compute/metadata",
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity",
}

var shapes sync.Map // reflect.Type to *shape

func shapeOf(t reflect.Type) *shape {
	if s, ok := shapes.Load(t); ok {
		return s.(*shape)
	}
	s := newShape(t)
	shapes.Store(t, s)
	return s
}

// newShape spells out each method's name, since MethodByName with a variable makes
// the linker keep every method of the program.
func newShape(t reflect.Type) *shape {
	var (
		e        = itself(t)
		name     = deref(t).Name()
		pkg      = deref(t).PkgPath()
		code     = e.call(t.MethodByName("Code"))
		status   = e.call(t.MethodByName("Status"))
		grpc     = e.call(t.MethodByName("GRPCStatus"))
		response = e.field("Response")
		raw      = e.field("RawResponse")
	)
	s := &shape{
		pkg: pkg,
		statuses: having(isInteger,
			e.call(t.MethodByName("StatusCode")), e.call(t.MethodByName("HTTPStatusCode")),
			e.call(t.MethodByName("HTTPCode")), status.field("Code"), e.field("StatusCode"),
			e.field("HTTPStatusCode"), response.field("StatusCode"), raw.field("StatusCode")),
		likelyStatuses: having(isInteger, e.field("Status"), status, e.field("Code"), code),
		headers: having(isType[http.Header],
			e.call(t.MethodByName("Headers")), e.call(t.MethodByName("Meta")), e.field("Header"),
			response.field("Header"), raw.field("Header"), e.field("LastResponse").field("Header")),
		grpcCode:   grpc.call(grpc.typ.MethodByName("Code")).when(isInteger),
		codeMethod: code,
		codeNames:  having(isString, e.call(t.MethodByName("ErrorCode")), code, e.field("ErrorCode"), e.field("Code")),
		reasons:    e.field("Errors").when(isSlice),
		number:     having(isInteger, e.field("Number"), code, e.field("Code")),
		sqlState:   e.field("SQLState").when(isType[[5]byte]),

		waits:       having(isDuration, e.call(t.MethodByName("RetryAfter")), e.field("RetryAfter")),
		waitSeconds: status.field("Details").field("RetryAfterSeconds").when(isInteger),
		details: having(isSlice,
			grpc.call(grpc.typ.MethodByName("Proto")).field("Details"), e.call(t.MethodByName("Details"))),

		attempts: e.field("RawErrors").when(isType[[]error]),
		final:    e.field("Final").when(isType[error]),

		rateLimit:    strings.Contains(name, "RateLimit"),
		notFound:     name == "NotFoundError",
		tokenClient:  slices.ContainsFunc(tokenClients, func(p string) bool { return strings.HasPrefix(pkg+"/", p+"/") }),
		awsOperation: name == "OperationError" && strings.HasSuffix(pkg, "/smithy-go"),
	}
	if s.reasons.exists() {
		s.reason = itself(s.reasons.typ.Elem()).field("Reason").when(isString)
	}
	// FTP, SMTP and ClickHouse have codes of their own in the range of HTTP's.
	if pkg == "net/textproto" || strings.Contains(pkg, "/ClickHouse/") {
		s.likelyStatuses = nil
	}
	s.hasCodes = len(s.statuses)+len(s.likelyStatuses)+len(s.codeNames)+len(s.number) > 0 ||
		s.grpcCode.exists() || code.exists() || hasCodeMethod(t)
	return s
}

func hasCodeMethod(t reflect.Type) bool {
	return t.Implements(reflect.TypeFor[postgresError]()) || t.Implements(reflect.TypeFor[sqlServerError]()) ||
		t.Implements(reflect.TypeFor[redisError]()) || t.Implements(reflect.TypeFor[interface{ ErrorCode() int }]())
}

// A member is a way from an error to a value, by exported fields and getters.
type member struct {
	typ reflect.Type
	get func(reflect.Value) reflect.Value // nil if the type has no such member
}

var noMember = member{typ: reflect.TypeFor[struct{}]()}

func itself(t reflect.Type) member {
	return member{t, func(v reflect.Value) reflect.Value { return v }}
}

func (m member) exists() bool { return m.get != nil }

// read returns the zero Value if there is no such member, or a nil pointer on the way.
func (m member) read(v reflect.Value) reflect.Value {
	if m.get == nil {
		return reflect.Value{}
	}
	return m.get(v)
}

func (m member) field(name string) member {
	if deref(m.typ).Kind() != reflect.Struct {
		return noMember
	}
	f, ok := deref(m.typ).FieldByName(name)
	if !ok {
		return noMember
	}
	return member{f.Type, func(v reflect.Value) reflect.Value {
		if v = reflect.Indirect(m.get(v)); v.IsValid() {
			v, _ = v.FieldByIndexErr(f.Index)
		}
		return v
	}}
}

func (m member) call(getter reflect.Method, ok bool) member {
	if !ok || !getter.Func.IsValid() || getter.Type.NumIn() != 1 || getter.Type.NumOut() != 1 {
		return noMember
	}
	return member{getter.Type.Out(0), func(v reflect.Value) reflect.Value {
		if v = m.get(v); !v.IsValid() {
			return v
		}
		return getter.Func.Call([]reflect.Value{v})[0]
	}}
}

func (m member) when(fits func(reflect.Type) bool) member {
	if !fits(m.typ) {
		return noMember
	}
	return m
}

// members are the places where one thing may be kept.
type members []member

func having(fits func(reflect.Type) bool, candidates ...member) members {
	return slices.DeleteFunc(candidates, func(m member) bool { return !fits(m.typ) })
}

// read returns the first that is set.
func (ms members) read(v reflect.Value) reflect.Value {
	for _, m := range ms {
		if found := m.get(v); found.IsValid() && !found.IsZero() {
			return found
		}
	}
	return reflect.Value{}
}

func deref(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

func isType[T any](t reflect.Type) bool { return t == reflect.TypeFor[T]() }
func isDuration(t reflect.Type) bool    { return isType[time.Duration](deref(t)) }
func isInteger(t reflect.Type) bool     { return t.Kind() >= reflect.Int && t.Kind() <= reflect.Uint64 }
func isString(t reflect.Type) bool      { return t.Kind() == reflect.String }
func isSlice(t reflect.Type) bool       { return t.Kind() == reflect.Slice }

func valueOf[T any](v reflect.Value) (value T, ok bool) {
	if !v.IsValid() {
		return value, false
	}
	return reflect.TypeAssert[T](v)
}

func integer(v reflect.Value) int {
	switch {
	case v.CanInt():
		return int(v.Int())
	case v.CanUint():
		return int(v.Uint())
	}
	return 0
}
