SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.NOTPARALLEL:
.PHONY: build install dist lint test unit integration e2e soak public conformance bench demo demo-down lab flags clean

VERSION ?= $(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null || echo v2.0.0-dev$$(git log -1 --format=.g%h 2>/dev/null))
PREFIX ?= /usr/local
# HOST_ARCHS are the CPUs of the etcd hosts that an installed rke serves.
HOST_ARCHS ?= amd64 arm64
PLATFORMS := linux_amd64 linux_arm64 darwin_amd64 darwin_arm64 windows_amd64
# One set of flags for builds, linters and tests, so that each library is compiled once.
export CGO_ENABLED := 0
export GOFLAGS := -buildvcs=false -trimpath -gcflags=all=-dwarf=false
GO_BUILD = go build -ldflags '-s -w -X rke/cmd.version=$(VERSION)'

# RUN picks end-to-end tests by name; IMAGES=public runs them on the real images, not stand-ins.
# LABS is how many tests, each with a lab of its own, run side by side.
RUN ?= .
LABS ?= 2
export IMAGES
export LAB_CACHE ?= /var/cache/rke-lab
PREPARE := test/lab/prepare
LAB_TEST = go test -count=1 -p 1 -parallel $(LABS) -run '$(RUN)'

build:
	$(GO_BUILD) -o bin/rke .

# Scheduled snapshots run rke on the hosts, so the Linux builds that bin/rke is not go beside it.
install: build
	install -d '$(DESTDIR)$(PREFIX)/bin'
	for arch in $(HOST_ARCHS); do \
	  [[ $$(go env GOOS)_$$(go env GOARCH) != linux_$$arch ]] || continue; \
	  GOOS=linux GOARCH=$$arch $(GO_BUILD) -o bin/agents/rke_linux-$$arch .; \
	  install -m 755 bin/agents/rke_linux-$$arch '$(DESTDIR)$(PREFIX)/bin/'; \
	done
	install -m 755 bin/rke '$(DESTDIR)$(PREFIX)/bin/rke'

# Each archive also holds the Linux builds that it is not.
dist:
	rm -rf dist
	for platform in $(PLATFORMS); do \
	  GOOS=$${platform%_*} GOARCH=$${platform#*_} $(GO_BUILD) -o dist/$$platform/ .; \
	done
	for platform in $(PLATFORMS); do \
	  cp README.md cluster.yml.example dist/$$platform/; \
	  for arch in amd64 arm64; do \
	    [[ $$platform == linux_$$arch ]] || cp dist/linux_$$arch/rke dist/$$platform/rke_linux-$$arch; \
	  done; \
	  case $$platform in \
	  windows_*) zip -qj dist/rke_$$platform.zip dist/$$platform/* ;; \
	  *) (cd dist/$$platform && tar czf ../rke_$$platform.tar.gz *) ;; \
	  esac; \
	done
	cd dist && rm -r $(PLATFORMS) && $$(command -v sha256sum || echo shasum -a 256) rke_* >checksums.txt

lint: export PATH := $(LAB_CACHE)/bin:$(PATH)
lint:
	@hash golangci-lint shellcheck actionlint 2>/dev/null || $(PREPARE) linters
	@unformatted=$$(gofmt -l .); [[ -z $$unformatted ]] || { echo "run gofmt -w on:" $$unformatted; exit 1; }
	go vet -tags e2e,soak,bench,conformance ./...
	golangci-lint run
	actionlint
	{ git ls-files '*.sh'; git grep -lE '^#!.*[/ ](ba)?sh$$' -- .ci test/lab ':!*.py'; } | sort -u | xargs shellcheck

test: integration e2e

unit:
	go test -short ./...

# The unit tests, with those that run the lab's etcd and API server on loopback.
integration: lab
	go test ./...

e2e: lab build
	$(LAB_TEST) -tags e2e -timeout 60m ./test/...

soak: lab build
	$(PREPARE) kubernetes v1.28.15 v1.32.3 v1.35.4 v1.36.3
	$(PREPARE) vm
	$(PREPARE) kinds
	$(PREPARE) balancer
	$(PREPARE) charts
	go test ./internal/plan -run '$(RUN)' -timeout 2h -rapid.seed=0 -rapid.checks=1000
	$(LAB_TEST) -tags soak -timeout 8h -v ./test/soak/...

# The life cycle on the real images. It needs the internet, and runs on arm64 too.
public: IMAGES := public
public: build
	$(PREPARE)
	go test -count=1 -tags soak -timeout 80m -v -run TestPublicImages ./test/soak

# Resumes where it stopped, as long as rke is the same. FOCUS picks specs by a pattern.
conformance: lab build
	$(PREPARE) kinds
	$(PREPARE) conformance v1.37.2
	$(PREPARE) etcd v3.7.0
	go test -count=1 -tags conformance -timeout 8h -v ./test/conformance

bench: lab build
	$(LAB_TEST) -tags bench -timeout 3h -v -bench '$(RUN)' -benchtime 1x ./test/bench/...

define NEEDS
@echo "The lab needs root on amd64 Linux. It installs what it lacks with apt-get (debootstrap, docker-registry,"
@echo "nftables, jq and the like), and keeps Debian hosts, Kubernetes and etcd in $(LAB_CACHE)."
endef

lab:
	$(NEEDS)
	$(PREPARE)
	$(PREPARE) kubernetes v1.37.2 v1.34.3 v1.33.4 v1.31.4
	$(PREPARE) etcd v3.7.1 v3.6.14 v3.5.33
	$(PREPARE) addons
	$(PREPARE) tools
	$(PREPARE) rke1

# Rewrites the table of each supported minor's flags. A minor whose programs `make soak` has compiled is read from them.
flags:
	$(PREPARE) kubernetes v1.29.4 v1.30.3 v1.31.4 v1.32.3 v1.33.4 v1.34.3 v1.37.2
	$(PREPARE) etcd v3.7.1 v3.6.14 v3.5.33
	table=$$(test/lab/flags.py) && echo "$$table" >internal/pure/config/flags.txt

demo: build
	$(NEEDS)
	$(PREPARE)
	$(PREPARE) kubernetes v1.34.3
	$(PREPARE) etcd v3.6.14
	test/lab/demo

demo-down:
	LAB=demo test/lab/lab down

clean:
	rm -rf bin dist
