version: "2"

run:
  timeout: 30m
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocognit
    - gocritic
    - gosec
    - intrange
    - makezero
    - misspell
    - nilerr
    - nolintlint
    - predeclared
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        - golang.org/x/sys/unix.Close
        - (*accelgate/internal/grant.host).refuses
    forbidigo:
      forbid:
        - pattern: ^(os\.Exit|log\.Fatal.*)$
          msg: only main exits; return an error
    gocognit:
      min-complexity: 30
    gosec:
      excludes:
        - G104 # errcheck does this, with exclusions of its own
        # These fire on every path or program that is a variable. Packages safefs and tool guard those.
        - G204
        - G304
        - G703
      config:
        # Every user may read the state, so that status needs no root. Nothing may be writable by others.
        G301: "0755"
        G302: "0755"
        G306: "0755"
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      - path: (^|/)main(_test)?\.go$
        linters: [forbidigo]
      # Where a lost write matters, Close is checked by hand and not deferred.
      - source: ^\s*defer .*\.Close\(\)
        linters: [errcheck]
      # Its names are Hadoop's exit codes, which are errors too.
      - path: executor/internal/exit/
        linters: [errname]
      - path: _test\.go$
        linters: [gocognit]
      # Tests make unsafe files on purpose, and are not shipped.
      - path: (_test\.go$|^internal/testrig/|^test/)
        linters: [gosec]
      # Mknod takes as an int the device number that Mkdev returns as a uint64.
      - source: int\(unix\.Mkdev\(
        text: G115
        linters: [gosec]

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
