base: plain40.yaml
steps: 200
model: lab:order
reward: order
data: {train: order, eval: [order_test]}
rollout: {prompts: 16}
