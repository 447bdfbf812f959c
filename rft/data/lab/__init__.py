"""The lab's generated tasks, for experiments that fit on a laptop."""
