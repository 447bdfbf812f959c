base: plain40.yaml
steps: 400
paths: {nodes: 32, skew: 3, guided: 0.1}
