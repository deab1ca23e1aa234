GO ?= go
GOLANGCI_LINT ?= golangci-lint
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
LDFLAGS = -X main.version=$(VERSION)

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
PARALLEL ?= 2
FUZZTIME ?= 10s
# Tests spend much of their time waiting, so more run at once than there are cores.
TESTFLAGS ?= -parallel 6

.PHONY: build install dist demo test test-quick test-director fuzz simulate bench lint docs

build:
	$(GO) build -ldflags '$(LDFLAGS)' -o bin/epoq ./cmd/epoq

install:
	$(GO) install -ldflags '$(LDFLAGS)' ./cmd/epoq

dist:
	rm -rf dist
	for platform in $(PLATFORMS); do \
		CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform#*/} $(GO) build -trimpath -ldflags '-s -w $(LDFLAGS)' \
			-o dist/epoq-$(VERSION)-$${platform%/*}-$${platform#*/} ./cmd/epoq || exit 1; \
	done
	cd dist && $$(command -v sha256sum || echo shasum -a 256) epoq-* > SHA256SUMS

demo: build
	bin/epoq demo

# Vetting is left to make lint. The compiler and the tests are quicker if they collect garbage less often.
GOTEST = GOGC=400 $(GO) test -vet=off $(TESTFLAGS)

# The race detector makes a test about four times as slow, and finds nothing where goroutines share nothing.
# It is on, except for the packages that test epoq as another process or that only parse, render and decide,
UNRACED = /(cmd/epoq|bench|check|datasafety|assess|lifecycle|params|openapi|manifests|disks|completion|templates(/.*)?)$$
# for the tests, in whichever package, that search long or read huge files,
UNRACED_TESTS = Test(AnyRemedy|SimulatedFleet|A?LargeFile)
UNRACED_TESTS_IN = $(sort $(dir $(shell grep -rlE '^func $(UNRACED_TESTS)' --include '*_test.go' .)))
# and inside the libraries for YAML and JSON Schema. Nor does it wait its usual second when a package's tests end.
RACE = -race $(foreach library,gopkg.in/yaml... go.yaml.in/... github.com/santhosh-tekuri/...,-gcflags '$(library)=-race=false')
test: export GORACE = atexit_sleep_ms=0

# Uncached, since some tests build and run epoq, and Go's cache does not see a change in that.
test:
	$(GOTEST) -count 1 -timeout 30m ./cmd/epoq $$($(GO) list ./... | grep -E '$(UNRACED)')
	$(GOTEST) -count 1 -run '^$(UNRACED_TESTS)' $(UNRACED_TESTS_IN)
	$(GOTEST) -count 1 -timeout 30m $(RACE) -skip '^$(UNRACED_TESTS)' $$($(GO) list ./... | grep -Ev '$(UNRACED)')
	$(MAKE) simulate SEEDS=32
	$(MAKE) simulate SEED=100002 SEEDS=3
	$(MAKE) simulate SEED=200001 SEEDS=3

# Leaves out the packages that run epoq, or git for each request. Go's cache skips what no change can affect.
test-quick:
	$(GOTEST) -short $$($(GO) list ./... | grep -Ev '/(cmd/epoq|bench|gitstore)$$')

# No timeout, which would end the test before it has cleared up: each of its waits has its own.
test-director:
	$(GO) test -C cmd/epoq -v -count 1 -timeout 0 -parallel $(PARALLEL) -run '^TestDirector$$/($(CASES))' -director

fuzz:
	@failed=; for file in $$(grep -rl '^func Fuzz' --include '*_test.go' .); do \
		for target in $$(sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\)(.*/\1/p' $$file); do \
			echo "$$target in $$(dirname $$file)"; \
			$(GO) test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1s $$(dirname $$file) || failed="$$failed $$target"; \
		done; \
	done; [ -z "$$failed" ] || { echo "Failed:$$failed"; exit 1; }

# SEED alone runs that seed, and with SEEDS says where to start.
simulate:
	$(GO) test -C broker/internal/simulation -vet=off -count 1 -timeout 0 -run '^TestSeeds$$' -seed $(or $(SEED),1) -seeds $(or $(SEEDS),$(if $(SEED),1,200)) $(SIMFLAGS)

bench: build
	$(GO) run ./cmd/epoq/internal/bench -epoq bin/epoq $(BENCHFLAGS)

docs:
	$(GO) test -C cmd/epoq -vet=off -count 1 -run '^TestTheGeneratedDocsAreCurrent$$' -write-docs

lint:
	$(GO) build ./...
	$(GO) vet ./...
	@unformatted=$$(gofmt -l .); [ -z "$$unformatted" ] || { echo "gofmt would change:"; echo "$$unformatted"; exit 1; }
	$(GOLANGCI_LINT) run ./...
