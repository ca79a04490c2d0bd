// Package sdktypes checks the codec and the default classifier against the types
// and the errors of real SDKs. Its clients talk only to servers on loopback.
package sdktypes
