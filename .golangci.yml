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
    # The floors of docs/architecture.md. A "$" at the end matches one package, not those under it.
    depguard:
      rules:
        command:
          list-mode: strict
          files:
            - "!$test"
            - "${config-path}/cmd/lastgood/**"
            - "!**/testdata/**"
          allow:
            - $gostd
            - github.com/lastgood/lastgood/cmd/lastgood/internal
            - github.com/lastgood/lastgood/codec$
            - github.com/lastgood/lastgood/middleware$
            - github.com/lastgood/lastgood/store$
            - github.com/lastgood/lastgood/internal/storeurl$
            - github.com/lastgood/lastgood/internal/termtext$
            - github.com/DataDog/sketches-go
            - github.com/dustin/go-humanize
            - github.com/go-json-experiment/json
            - github.com/klauspost/compress
            - github.com/rivo/uniseg
            - github.com/schollz/progressbar
            - github.com/spf13/cobra
            - golang.org/x
            - google.golang.org/protobuf
        plain-adapters:
          list-mode: strict
          files:
            - "!$test"
            - "${config-path}/httpclient/*.go"
            - "${config-path}/iface/*.go"
            - "${config-path}/sqlclient/*.go"
            - "${config-path}/httpserver/*.go"
          allow:
            - $gostd
            - github.com/lastgood/lastgood/breaker$
            - github.com/lastgood/lastgood/codec$
            - github.com/lastgood/lastgood/middleware$
            - github.com/lastgood/lastgood/httpclient/headers$
            - github.com/felixge/httpsnoop
        headers:
          list-mode: strict
          files:
            - "!$test"
            - "${config-path}/httpclient/headers/*.go"
          allow:
            - $gostd
            - go.opentelemetry.io/otel/baggage$
        endpoint:
          list-mode: strict
          files:
            - "!$test"
            - "${config-path}/endpoint/*.go"
          allow:
            - $gostd
            - github.com/lastgood/lastgood/breaker$
            - github.com/lastgood/lastgood/codec$
            - github.com/lastgood/lastgood/middleware$
            - github.com/go-kit/kit
        grpcclient:
          list-mode: strict
          files:
            - "!$test"
            - "${config-path}/grpcclient/*.go"
          allow:
            - $gostd
            - github.com/lastgood/lastgood/breaker$
            - github.com/lastgood/lastgood/codec$
            - github.com/lastgood/lastgood/middleware$
            - github.com/lastgood/lastgood/codec/protobuf$
            - github.com/lastgood/lastgood/httpclient/headers$
            - google.golang.org
        otel:
          list-mode: strict
          files:
            - "!$test"
            - "${config-path}/otel/*.go"
          allow:
            - $gostd
            - github.com/lastgood/lastgood/breaker$
            - github.com/lastgood/lastgood/codec$
            - github.com/lastgood/lastgood/middleware$
            - go.opentelemetry.io/otel$
            - go.opentelemetry.io/otel/attribute
            - go.opentelemetry.io/otel/codes
            - go.opentelemetry.io/otel/metric
            - go.opentelemetry.io/otel/semconv
            - go.opentelemetry.io/otel/trace
        engine:
          list-mode: strict
          files:
            - "!$test"
            - "${config-path}/middleware/*.go"
          allow:
            - $gostd
            - github.com/lastgood/lastgood/breaker$
            - github.com/lastgood/lastgood/codec$
            - github.com/lastgood/lastgood/store$
            - github.com/lastgood/lastgood/internal/backdoor$
            - github.com/lastgood/lastgood/internal/classify$
            - github.com/lastgood/lastgood/internal/codec$
            - github.com/lastgood/lastgood/internal/policy$
            - github.com/lastgood/lastgood/internal/storage
            - github.com/lastgood/lastgood/internal/termtext$
            - golang.org/x/time/rate
        policy:
          list-mode: strict
          files:
            - "!$test"
            - "${config-path}/breaker/*.go"
            - "${config-path}/internal/classify/*.go"
            - "${config-path}/internal/policy/*.go"
          allow:
            - $gostd
            - github.com/lastgood/lastgood/internal/classify$
            - github.com/lastgood/lastgood/internal/policy$
        storage:
          list-mode: strict
          files:
            - "!$test"
            - "${config-path}/internal/storage/**"
          allow:
            - $gostd
            - github.com/lastgood/lastgood/internal/codec$
            - github.com/lastgood/lastgood/internal/storage
            - github.com/lastgood/lastgood/store$
            - github.com/lastgood/lastgood/store/storeutil$
            - github.com/hashicorp/golang-lru
        storage-local:
          list-mode: strict
          files:
            - "!$test"
            - "${config-path}/internal/storage/local/*.go"
          allow:
            - $gostd
            - github.com/lastgood/lastgood/internal/storage/cell$
        storage-cell:
          list-mode: strict
          files:
            - "!$test"
            - "${config-path}/internal/storage/cell/*.go"
          allow:
            - $gostd
            - github.com/lastgood/lastgood/internal/codec$
            - github.com/lastgood/lastgood/store$
        store-contract:
          list-mode: strict
          files:
            - "!$test"
            - "${config-path}/store/*.go"
            - "${config-path}/store/storeutil/*.go"
            - "${config-path}/store/storetest/*.go"
          allow:
            - $gostd
            - github.com/lastgood/lastgood/codec$
            - github.com/lastgood/lastgood/store$
            - github.com/google/go-cmp
        sqlite:
          list-mode: strict
          files:
            - "!$test"
            - "${config-path}/store/sqlite/*.go"
          allow:
            - $gostd
            - github.com/lastgood/lastgood/codec$
            - github.com/lastgood/lastgood/store$
            - github.com/lastgood/lastgood/store/storeutil$
            - github.com/gofrs/flock
            - golang.org/x
            - modernc.org/sqlite
        postgres:
          list-mode: strict
          files:
            - "!$test"
            - "${config-path}/store/postgres/*.go"
          allow:
            - $gostd
            - github.com/lastgood/lastgood/codec$
            - github.com/lastgood/lastgood/store$
            - github.com/lastgood/lastgood/store/storeutil$
            - github.com/jackc/pgx
        cassandra:
          list-mode: strict
          files:
            - "!$test"
            - "${config-path}/cassandra/*.go"
          allow:
            - $gostd
            - github.com/lastgood/lastgood/codec$
            - github.com/lastgood/lastgood/store$
            - github.com/lastgood/lastgood/store/storeutil$
            - github.com/gocql/gocql
            - golang.org/x/sync
        encoding:
          list-mode: strict
          files:
            - "!$test"
            - "${config-path}/codec/*.go"
            - "${config-path}/internal/codec/*.go"
          allow:
            - $gostd
            - github.com/lastgood/lastgood/internal/codec$
            - github.com/hashicorp/golang-lru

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
