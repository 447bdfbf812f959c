"""This project's methods inside other trainers."""
