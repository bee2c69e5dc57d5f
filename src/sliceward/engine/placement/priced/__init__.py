"""Placement at shadow prices: the hosts and paths for which cost plus opportunity cost is lowest."""
