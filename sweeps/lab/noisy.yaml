# The tight regime with half of the rewards tossed by a coin.
# A sweep's `eval` entry scores these runs, since evaluation during training would use the noisy reward.
base: tight.yaml
reward: experiments/flexible_control/noisy.py:half
data: {eval: []}
