.PHONY: demo test lint cluster-demo crds image

IMAGE ?= lakewarden:0.1.0

demo:
	cargo run --locked -- demo

# TIERS picks some of: lint rust lake install cluster
test:
	hack/test.sh $(TIERS)

lint:
	hack/test.sh lint

cluster-demo:
	hack/cluster-demo.sh

crds:
	cargo run --locked -- crds --dir crds
	cp crds/*.yaml charts/lakewarden/files/

image:
	docker build --tag $(IMAGE) .
