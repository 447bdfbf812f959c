base: plain40.yaml
steps: 1500
paths: {nodes: 96, hops: 6, warm_start: 2000}
