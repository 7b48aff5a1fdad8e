"""Summaries of posterior draws."""
