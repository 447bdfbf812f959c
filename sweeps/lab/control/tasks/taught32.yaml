base: plain40.yaml
steps: 400
paths: {nodes: 32, hops: 6, warm_start: 1200}
