version: "2"
linters:
  default: standard
  enable:
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  exclusions:
    presets:
      - std-error-handling
    rules:
      # These compare cgo's generated code, not ours.
      - path: (cgo\.go|internal/(ucx|ucxfix|pmix)/)
        linters: [gocritic]
formatters:
  enable:
    - gofmt
