"""The `compact` placer: a multi-start greedy search that maps nodes and routes links together.

It minimizes the excess cost, which is a placement's cost above its lower bound, in bandwidth x hops:

    sum over links of weight * (hops - 1)  +  sum over groups of (cost on its tier - cost on its cheapest tier)

A penalty decides between nodes of about equal excess cost. It spreads or packs the groups, as `strategy.py` chooses.
Where large groups need whole nodes and bandwidth is plentiful, the packing penalty outweighs hops.
"""
