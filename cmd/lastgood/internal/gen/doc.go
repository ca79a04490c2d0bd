// Package gen writes the fallback wrapper of an interface. It is the engine of
// "lastgood gen", and docs/interfaces.md has the directives that it reads.
//
// source.go finds each method's directives, in whichever package declares it,
// and directive.go parses them. read.go and write.go check them against the
// method's signature. version.go decides whether stored answers still fit that
// signature, and wrapper.go fills in wrapper.tmpl.
package gen
