base: plain40.yaml
steps: 400
model: lab:countdown
reward: countdown
data: {train: countdown, eval: [countdown_test]}
