// Package sdkclients runs real SDKs through httpclient, set up as docs/http-sdks.md advises, against servers on
// loopback that send the headers that the real services do.
package sdkclients
