"""Joining the components of a draw that form one hill of its density."""
