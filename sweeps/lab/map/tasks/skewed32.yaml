base: ../../paths.yaml
steps: 400
paths: {nodes: 32, skew: 3}
