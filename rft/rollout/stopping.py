from rft.rollout.wrappers import StopAt as StopAt
