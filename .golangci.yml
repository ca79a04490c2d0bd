version: "2"

linters:
  default: none
  enable:
    - bodyclose
    - depguard
    - errcheck
    - errorlint
    - gocritic
    - govet
    - ineffassign
    - misspell
    - modernize
    - nilerr
    - noctx
    - revive
    - staticcheck
    - unconvert
    - unparam
    - unused
    - usetesting
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        - (io.Closer).Close
    # The layout of docs/architecture.md: imports run one way, and each heavy
    # dependency stays in the one package that is about it.
    depguard:
      rules:
        gocql:
          files: ["!$test", "!**/cassandra/**", "!**/internal/bench/**", "!**/internal/testing/localnode/**"]
          deny:
            - pkg: github.com/gocql
              desc: only cassandra/ imports the driver
        opentelemetry:
          files: ["!$test", "!**/otel/**", "!**/examples/**", "!**/testdata/**", "!**/internal/bench/**"]
          deny:
            - pkg: go.opentelemetry.io
              desc: only otel/ imports OpenTelemetry
        opentelemetry-sdk:
          files: ["!$test", "**/otel/*.go"]
          deny:
            - pkg: go.opentelemetry.io/otel/sdk
              desc: the SDK belongs to applications
        go-kit:
          files: ["!$test", "!**/endpoint/**", "!**/examples/**", "!**/internal/bench/**"]
          deny:
            - pkg: github.com/go-kit
              desc: only endpoint/ imports go-kit
        engine:
          files: ["!$test", "**/middleware/*.go", "**/internal/storage/*.go"]
          deny:
            - pkg: github.com/lastgood/lastgood/httpclient
            - pkg: github.com/lastgood/lastgood/endpoint
            - pkg: github.com/lastgood/lastgood/otel
            - pkg: github.com/lastgood/lastgood/cassandra
            - pkg: github.com/lastgood/lastgood/store/sqlite
        below-the-engine:
          files: ["!$test", "**/breaker/*.go", "**/codec/*.go", "**/store/*.go", "**/store/sqlite/*.go", "**/cassandra/*.go", "!**/internal/bench/**"]
          deny:
            - pkg: github.com/lastgood/lastgood/middleware
        codec:
          files: ["!$test", "**/codec/*.go", "!**/internal/bench/**"]
          deny:
            - pkg: github.com/lastgood/lastgood/store
            - pkg: google.golang.org/protobuf
              desc: protobuf support is a sub-package, so that codec stays light

  exclusions:
    rules:
      # An example defers the closing of its scratch cache, as a reader would.
      - path: example.*_test\.go
        linters: [errcheck]
        source: defer

formatters:
  enable:
    - gofumpt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
