# Order on the tiny lab model: list six letters so that three constraints hold.
base: lab
model: lab:order
reward: order
out: runs/lab_order
data: {train: order, eval: [order_test]}
steps: 200
rollout: {prompts: 16}
compute: {merge_responses: true}
optim: {lr: 7e-4, decay: 0.5}
