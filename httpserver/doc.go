// Package httpserver tells a service's own clients when an answer was built from fallbacks.
//
// [Handler] adds Age and Cache-Status headers to such a response. A client that uses package httpclient reads them, so
// an answer keeps its true age as it passes from one service to the next.
package httpserver
