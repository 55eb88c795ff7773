"""Harnesses: the ways to run an agent, one to a module."""
