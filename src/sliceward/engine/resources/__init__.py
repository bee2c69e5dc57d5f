"""The substrate network, the allocation of its resources, and the slices that hold them."""
