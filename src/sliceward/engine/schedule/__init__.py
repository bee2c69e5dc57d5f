"""Slices in time: reservations, preemption and outages.

With a schedule, the timeline is the record of what is booked, and the allocator shows one interval of it. The
engine calls these kernels through function pointers, so a scenario that needs none compiles none.
"""
