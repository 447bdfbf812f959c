"""Grades generated programs by running their tests in a sandbox."""
