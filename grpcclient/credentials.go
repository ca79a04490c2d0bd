package grpcclient

import (
	"net/url"
	"reflect"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
)

// Per-RPC credentials are turned into metadata beneath every interceptor. Those
// given as a call option are asked early, for the key. Those given at dial time
// cannot be reached, so under Shared they must prove to be one identity: the same
// for each call, and for each connection to the target.

// askCredentials returns the metadata that the call's credentials will add. There
// is no connection yet, so they are told what is likely, and the probe checks what
// they say on the real one.
func (c *call) askCredentials() (metadata.MD, error) {
	info := credentials.RequestInfo{Method: c.method, AuthInfo: credentials.TLSInfo{
		CommonAuthInfo: credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity},
	}}
	service := c.method[:max(0, strings.LastIndexByte(c.method, '/'))]
	audience := "https://" + strings.TrimSuffix(c.authority(), ":443") + service
	values, err := c.options.credentials.GetRequestMetadata(credentials.NewContextWithRequestInfo(c.ctx, info), audience)
	return metadata.New(values), err
}

// authority returns the server's name, unless a resolver overrides it. Behind a
// proxy it may name the tenant, as HTTP's Host does.
func (c *call) authority() string {
	if c.options.authority != "" || c.cc == nil {
		return c.options.authority
	}
	if authorityField != nil {
		return reflect.ValueOf(c.cc).Elem().FieldByIndex(authorityField).String()
	}
	u, err := url.Parse(c.cc.CanonicalTarget())
	if err != nil {
		return ""
	}
	return strings.TrimPrefix(u.Path, "/")
}

// These are where a ClientConn keeps its authority, and the list from
// grpc.WithPerRPCCredentials. gRPC has no accessor for them.
var (
	authorityField       = connField[string]("authority")
	dialCredentialsField = connField[[]credentials.PerRPCCredentials]("dopts", "copts", "PerRPCCredentials")
)

// connField returns the index of a field of ClientConn. It is nil if a release of
// gRPC has moved the field.
func connField[T any](path ...string) (index []int) {
	t := reflect.TypeFor[grpc.ClientConn]()
	for _, name := range path {
		if t.Kind() != reflect.Struct {
			return nil
		}
		field, ok := t.FieldByName(name)
		if !ok {
			return nil
		}
		t, index = field.Type, append(index, field.Index...)
	}
	if t != reflect.TypeFor[T]() {
		return nil
	}
	return index
}

// dialCredentials returns a slice whose elements can be compared, but not called.
func dialCredentials(cc *grpc.ClientConn) (list reflect.Value, ok bool) {
	if cc == nil || dialCredentialsField == nil {
		return list, false
	}
	list = reflect.ValueOf(cc).Elem().FieldByIndex(dialCredentialsField)
	return list, list.Len() > 0
}

// checkIdentity notes if connections to the target have different dial-time credentials.
func (t *target) checkIdentity(list reflect.Value) {
	first := t.firstCredentials.Load()
	if first == nil {
		t.firstCredentials.CompareAndSwap(nil, new(list))
		first = t.firstCredentials.Load()
	}
	if first.Pointer() == list.Pointer() {
		return
	}
	same := first.Len() == list.Len()
	for i := 0; same && i < list.Len(); i++ {
		same = list.Index(i).Comparable() && first.Index(i).Comparable() && list.Index(i).Equal(first.Index(i))
	}
	if !same {
		t.hasIdentities.Store(true)
	}
}
