// Package headers holds the rules that adapters apply to HTTP headers and to gRPC
// metadata: which are part of a key, which are credentials, and which are stored.
//
// It is for those who write an adapter. Users of httpclient and grpcclient do not
// need it.
package headers
