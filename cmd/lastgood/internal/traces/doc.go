// Package traces explains a service's fallbacks from its exported spans. It is
// the engine of "lastgood traces".
//
// An [Analysis] streams files and keeps one small record for each span that
// matters: lastgood's calls, and the spans that may name a request. Spans come
// in no order and a trace may be spread over files, so the records are sorted
// twice, on disk if need be: by trace, to join calls to their root operation,
// and by time, to find outages. The [Report] therefore depends on neither the
// order of the spans nor their division into files.
//
// A record takes 56 bytes, and memory holds 262,144 of them.
package traces
