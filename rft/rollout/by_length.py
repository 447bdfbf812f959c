from rft.rollout.wrappers import LongestFirst as LongestFirst
