"""Rewards that a random model earns in part."""


def odd_share(completion, answer):
    words = completion.split()
    return sum(word[-1] in "13579" for word in words) / max(len(words), 1)


def starts_odd(completion, answer):
    return float(completion.split(" ")[0][-1:] in set("13579"))


def constant(completion, answer):
    return 0.35
