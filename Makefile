# The lab builds Kubernetes with the same flags, so shared packages are compiled once.
export GOFLAGS := -buildvcs=false -trimpath -gcflags=all=-dwarf=false
export CGO_ENABLED := 0

VERSION ?= $(shell sed -n 's/^appVersion: //p' deploy/chart/Chart.yaml)
ARCHS = amd64 arm64
DIST = dist
PREFIX ?= /usr/local
# RUN narrows tests, benchmarks and demo scenes to the names that match. It is
# read from the environment, so that neither make nor the shell touches a regexp.
override RUN := $(value RUN)
export RUN

# PKG narrows `make e2e` to packages under test/, such as ./e2e.
PKG ?= ./...

# gRPC's trace pages use templates, which make the linker keep every method: a third more binary.
BUILDFLAGS = -tags grpcnotrace -ldflags '-s -w -X main.version=$(VERSION)'
# Beside test/e2e these are the tests of the lab and the chart, and the comparisons
# with the kubelet.
E2E = go -C test test -v -count=1 -timeout=3h -p 1 -run "$$RUN"

.PHONY: build install test test-arm64 soak vet lint e2e e2e-full bench demo lab-up lab-reset lab-down dist image push manifest schema api clean bin/lab
.NOTPARALLEL:

build:
	go build $(BUILDFLAGS) -o bin/stowage ./cmd/stowage

# Under the other two names the binary is kubectl's plugin and its completion.
install: build
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install bin/stowage '$(DESTDIR)$(PREFIX)/bin/stowage'
	ln -sf stowage '$(DESTDIR)$(PREFIX)/bin/kubectl-stowage'
	ln -sf stowage '$(DESTDIR)$(PREFIX)/bin/kubectl_complete-stowage'

# The tests on captured machines mostly decompress, which the race detector slows tenfold.
CAPTURES = ^TestCaptures$$|RealMachines$$
test:
	CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 go test -race -run "$$RUN" -skip '$(CAPTURES)' ./...
	go test -run '$(CAPTURES)' ./numa ./internal/cli/snapshot

test-arm64: bin/lab
	export STOWAGE_TEST_EMULATOR="$$(bin/lab arm-emulator)"; GOARCH=arm64 go test -exec "$$STOWAGE_TEST_EMULATOR" -run "$$RUN" -timeout=1h ./...

# The long form of the seeded runs with injected failures. Their files are many and small.
soak:
	TMPDIR=/dev/shm go test ./internal/duty/cpus ./imagegc -run "^TestChaos$$/$$RUN" -timeout=3h -operations=1000000

vet:
	go vet ./...
	go -C test vet ./...

lint: bin/lab
	"$$(bin/lab linter)" run --allow-serial-runners ./...
	cd test && "$$(../bin/lab linter)" run --allow-serial-runners ./...

e2e:
	$(E2E) $(PKG)

e2e-full:
	STOWAGE_E2E_FULL=1 $(E2E) $(PKG)

bench:
	go test -run '^$$' -bench "$${RUN:-.}" -benchmem -timeout=1h -p 1 ./...
	go -C test test -run '^$$' -bench "$${RUN:-.}" -benchmem -timeout=2h -p 1 ./...

demo: bin/lab
	go -C test run ./demo -run "$$RUN"

lab-up lab-reset lab-down: bin/lab
	@bin/lab $(@:lab-%=%)

bin/lab:
	go -C test build -o ../bin/lab ./lab/cmd/lab

# The tool runs in test/, so it gets a relative DIST from there.
DIST_TOOL = go -C test run ./cmd/dist
DIST_DIR = '$(if $(filter /%,$(firstword $(DIST))),,../)$(DIST)'

dist:
	for arch in $(ARCHS); do \
		GOOS=linux GOARCH=$$arch go build $(BUILDFLAGS) -o '$(DIST)'/stowage-linux-$$arch ./cmd/stowage || exit; \
	done
	$(DIST_TOOL) pack .. $(DIST_DIR) '$(VERSION)' $(ARCHS)

image: ARCHS = $(shell go env GOARCH)
image: dist

# Pushes the image of `make dist` to IMAGE=registry.example/stowage.
push:
	$(DIST_TOOL) push $(DIST_DIR) '$(IMAGE)'

manifest:
	go -C test test -count=1 -run TestManifestIsCurrent ./chart -update

schema:
	go test -count=1 -run TestSchemaIsCurrent ./internal/config -update

api:
	go -C test test -count=1 ./api -update

clean:
	rm -rf bin dist
