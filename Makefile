GO ?= go
GOLANGCI_LINT ?= golangci-lint
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
LDFLAGS = -X main.version=$(VERSION)

.PHONY: build install demo test bench lint

build:
	$(GO) build -ldflags '$(LDFLAGS)' -o bin/epoq ./cmd/epoq

install:
	$(GO) install -ldflags '$(LDFLAGS)' ./cmd/epoq

demo: build
	bin/epoq demo

test:
	$(GO) test -race ./...

bench: build
	$(GO) run ./cmd/epoq/internal/bench -epoq bin/epoq $(BENCHFLAGS)

lint:
	$(GO) build ./...
	$(GO) vet ./...
	@unformatted=$$(gofmt -l .); [ -z "$$unformatted" ] || { echo "gofmt would change:"; echo "$$unformatted"; exit 1; }
	$(GOLANGCI_LINT) run ./...
